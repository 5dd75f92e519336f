"""From each ATen op to `nn` ops."""
