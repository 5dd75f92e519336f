"""Where a quantized model loses accuracy, and which precisions win it back."""
