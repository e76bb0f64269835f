def fast_precision() -> str:
    """bfloat16 where the GPU, or else the CPU, has instructions for it. Emulated, it is slower than float32."""
    import torch

    is_fast = (
        torch.cuda.is_bf16_supported(False) if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported()
    )
    return "bfloat16" if is_fast else "float32"
