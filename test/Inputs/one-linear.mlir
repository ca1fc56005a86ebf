// One linear layer, whose input is exact in bf16.

!ids = tensor<?x?xi32>
!targets = tensor<?x?x!graph.targets>
!table = tensor<67x48xf32>
!weight = tensor<80x48xf32>
!head = tensor<67x80xf32>
!in = tensor<?x?x48xf32>
!out = tensor<?x?x80xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %targets = graph.input targets : !targets
  %table = graph.parameter <"table" [67, 48], deviation = 1.0> ["vocab", "embed"] : !table
  %weight = graph.parameter <"weight" [80, 48], deviation = 0.1> ["out", "embed"] : !weight
  %head = graph.parameter <"head" [67, 80], deviation = 0.1> ["vocab", "out"] : !head
  %x = graph.embedding %table, %tokens : (!table, !ids) -> !in
  %y = graph.linear %x, %weight : (!in, !weight) -> !out
  %loss, %losses = graph.linear_cross_entropy %y, %head, %targets
      : (!out, !head, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  graph.output "loss" %loss : tensor<f32>
  graph.output "slot_losses" %losses : tensor<?x?xf32>
}
