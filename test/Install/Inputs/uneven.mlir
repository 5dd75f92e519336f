// The first layer's second channel is a hundredth of its first, and the last
// layer makes up for that.
!t = tensor<8x2xf32>
!w = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %first = arith.constant dense<[[1.0, 0.5], [0.005, -0.01]]> : !w
  %second = arith.constant dense<[[1.0, 100.0], [-0.5, 50.0]]> : !w
  %third = arith.constant dense<[[1.0, 2.0], [3.0, -4.0]]> : !w
  %0 = nn.linear %x, %first : (!t, !w) -> !t loc("first")
  %1 = acme.fold %0 : (!t) -> !t loc("fold")
  %2 = nn.linear %1, %second : (!t, !w) -> !t loc("second")
  %3 = acme.mix %2, %third : (!t, !w) -> !t loc("mixer")
  %4 = nn.relu %3 : (!t) -> !t
  return %4 : !t
}
