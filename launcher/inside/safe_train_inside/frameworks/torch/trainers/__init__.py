"""What the adapters of Hugging Face's Trainer and of Lightning share. Import it only after PyTorch."""
