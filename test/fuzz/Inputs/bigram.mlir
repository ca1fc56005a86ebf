// About the least graph that trains, whose plans are quick to fuzz.

!ids = tensor<?x?xi32>
!targets = tensor<?x?x!graph.targets>
!table = tensor<12x4xf32>
!stream = tensor<?x?x4xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %targets = graph.input targets : !targets
  %table = graph.parameter <"table" [12, 4], deviation = 0.02> ["vocab", "embed"] : !table
  %x = graph.embedding %table, %tokens : (!table, !ids) -> !stream
  %loss, %losses = graph.linear_cross_entropy %x, %table, %targets
      : (!stream, !table, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  graph.output "loss" %loss : tensor<f32>
  graph.output "slot_losses" %losses : tensor<?x?xf32>
}
