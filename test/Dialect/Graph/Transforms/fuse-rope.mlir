// RUN: spcc-opt %s --graph-fuse-rope | FileCheck %s --implicit-check-not=graph.rope --implicit-check-not=rotating

!tokens = tensor<2x8x4x2xf32, #graph.sharding<[_, sp, _, _]>>
!heads = tensor<2x8x4x2xf32, #graph.sharding<[_, _, sp, _]>>
!rows = tensor<2x8x4x2xf32, #graph.sharding<[sp, _, _, _]>>
!table = tensor<2x8x2xf32, #graph.sharding<[_, sp, _]>>

module attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @tokens : !tokens
  graph.variable weight @heads : !heads
  graph.variable weight @table : !table

  // CHECK-LABEL: @before_splitting_the_heads
  // CHECK-NEXT: %[[TABLE:.*]] = graph.read @table
  // CHECK-NEXT: %[[Q:.*]] = graph.read
  // CHECK-NEXT: %[[V:.*]] = graph.read
  // CHECK-NEXT: graph.all_to_all %[[Q]], %[[V]] over <sp> from 1 to 2 rotating(%[[TABLE]] {{.*}} {turns = array<i32: 1, 0>}
  graph.program @before_splitting_the_heads {
    %table = graph.read @table : !table
    %q = graph.read @tokens : !tokens
    %v = graph.read @tokens : !tokens
    %rotated = graph.rope %q, %table : (!tokens, !table) -> !tokens
    %y:2 = graph.all_to_all %rotated, %v over <sp> from 1 to 2 : !tokens, !tokens to !heads, !heads
  }

  // CHECK-LABEL: @after_joining_the_heads
  // CHECK: %[[Y:.*]]:2 = graph.all_to_all {{.*}} from 2 to 1 rotating({{.*}} {turns = array<i32: 0, -1>}
  // CHECK-NEXT: graph.output "dk" %[[Y]]#1
  graph.program @after_joining_the_heads {
    %table = graph.read @table : !table
    %x = graph.read @heads : !heads
    %y:2 = graph.all_to_all %x, %x over <sp> from 2 to 1 : !heads, !heads to !tokens, !tokens
    %dk = graph.rope %y#1, %table {inverse} : (!tokens, !table) -> !tokens
    graph.output "dk" %dk : !tokens
  }

  // CHECK-LABEL: @one_rotation_for_each_tensor
  // CHECK: graph.rope
  // CHECK-NEXT: graph.all_to_all {{.*}} rotating
  graph.program @one_rotation_for_each_tensor {
    %table = graph.read @table : !table
    %x = graph.read @tokens : !tokens
    %once = graph.rope %x, %table : (!tokens, !table) -> !tokens
    %twice = graph.rope %once, %table : (!tokens, !table) -> !tokens
    %y = graph.all_to_all %twice over <sp> from 1 to 2 : !tokens to !heads
  }

  // CHECK-LABEL: @the_input_has_another_user
  // CHECK: graph.rope
  graph.program @the_input_has_another_user {
    %table = graph.read @table : !table
    %x = graph.read @tokens : !tokens
    %rotated = graph.rope %x, %table : (!tokens, !table) -> !tokens
    graph.output "x" %x : !tokens
    %y = graph.all_to_all %rotated over <sp> from 1 to 2 : !tokens to !heads
  }

  // CHECK-LABEL: @what_arrives_has_another_user
  // CHECK: graph.rope
  graph.program @what_arrives_has_another_user {
    %table = graph.read @table : !table
    %x = graph.read @heads : !heads
    %y = graph.all_to_all %x over <sp> from 2 to 1 : !heads to !tokens
    %rotated = graph.rope %y, %table : (!tokens, !table) -> !tokens
    graph.output "y" %y : !tokens
    graph.output "rotated" %rotated : !tokens
  }

  // CHECK-LABEL: @an_all_to_all_cannot_interleave
  // CHECK: graph.rope
  // CHECK: graph.rope
  graph.program @an_all_to_all_cannot_interleave {
    %table = graph.read @table : !table
    %x = graph.read @tokens : !tokens
    %rotated = graph.rope %x, %table {interleaved} : (!tokens, !table) -> !tokens
    %y = graph.all_to_all %rotated over <sp> from 1 to 2 : !tokens to !heads
    %back = graph.all_to_all %y over <sp> from 2 to 1 : !heads to !tokens
    %dx = graph.rope %back, %table {interleaved, inverse} : (!tokens, !table) -> !tokens
    graph.output "dx" %dx : !tokens
  }

  // CHECK-LABEL: @the_table_comes_too_late
  // CHECK: graph.rope
  graph.program @the_table_comes_too_late {
    %x = graph.read @heads : !heads
    %y = graph.all_to_all %x over <sp> from 2 to 1 : !heads to !tokens
    %table = graph.read @table : !table
    %rotated = graph.rope %y, %table : (!tokens, !table) -> !tokens
    graph.output "rotated" %rotated : !tokens
  }

  // CHECK-LABEL: @an_all_to_all_that_leaves_the_heads_alone
  // CHECK: graph.rope
  graph.program @an_all_to_all_that_leaves_the_heads_alone {
    %table = graph.read @table : !table
    %x = graph.read @tokens : !tokens
    %rotated = graph.rope %x, %table : (!tokens, !table) -> !tokens
    %y = graph.all_to_all %rotated over <sp> from 1 to 0 : !tokens to !rows
  }
}
