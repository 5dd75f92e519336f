name: float-means
base: xnnpack
dtype_configs:
  unsigned: {input: u8, output: u8}
patterns:
  - {pattern: mean, dtype_configs: unsigned}
