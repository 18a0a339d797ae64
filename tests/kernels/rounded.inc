DEVICE float widen(uint16_t half) {
  const uint32_t bits = uint32_t{half} << 16;
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

DEVICE uint16_t narrow(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  return (bits + 0x8000) >> 16;
}

int hawkeye_run(const hawkeye_call* call) {
  const uint16_t* x = data<uint16_t>(call->in[0]);
  uint16_t* y = data<uint16_t>(call->out[0]);
  const int64_t width = call->in[0].shape[1];
  for_each(call->stream, call->in[0].shape[0], [=] DEVICE(int64_t r) {
    float squares = 0;
    for (int64_t i = r * width; i < (r + 1) * width; ++i) squares += widen(x[i]) * widen(x[i]);
    const float scale = 1 / sqrtf(squares / width + 1e-6f);
    for (int64_t i = r * width; i < (r + 1) * width; ++i) y[i] = narrow(widen(x[i]) * scale);
  });
  return HAWKEYE_OK;
}
