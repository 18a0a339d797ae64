size_t hawkeye_prepared_size(const hawkeye_call* call) { return call->in[1].shape[0] * 4; }

int hawkeye_prepare(const hawkeye_call* call) {
  const float* weight = data<float>(call->in[1]);
  float* packed = static_cast<float*>(call->prepared);
  // before packing
  for_each(call->stream, call->in[1].shape[0], [=] DEVICE(int64_t c) { packed[c] = weight[c]; });
  return HAWKEYE_OK;
}

int hawkeye_run(const hawkeye_call* call) {
  const float* x = data<float>(call->in[0]);
  float* y = data<float>(call->out[0]);
  float* packed = static_cast<float*>(call->prepared);
  const int64_t rows = call->in[0].shape[0], width = call->in[0].shape[1];
  for_each(call->stream, rows, [=] DEVICE(int64_t r) {
    const auto active = [=](int64_t c) { return fmaxf(x[r * width + c], 0); };
    float squares = 0;
    for (int64_t c = 0; c < width; ++c) squares += active(c) * active(c);
    const float scale = 1 / sqrtf(squares / width + 1e-6f);
    for (int64_t c = 0; c < width; ++c) y[r * width + c] = active(c) * scale * packed[c];
  });
  return HAWKEYE_OK;
}
