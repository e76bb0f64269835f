# Tens of millions of items, on executors with GPUs.
embed:
  model: intfloat/multilingual-e5-base
  max_tokens: 128
  batch_size: 512
  chunk_size: 2000000
tokenizer:
  sample_size: 250000
training:
  test_share: 0.005
  validation_share: 0.005
spark:
  driver.maxResultSize: 4g
