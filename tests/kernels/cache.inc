int hawkeye_run(const hawkeye_call* call) {
  float *cache = data<float>(call->in[0]), *total = data<float>(call->out[0]);
  const float* row = data<float>(call->in[1]);
  const int64_t width = call->in[0].shape[1], count = hawkeye::element_count(call->in[0]);
  const int64_t start = static_cast<int64_t>(call->scalars[0]) * width;
  for_each(call->stream, 1, [=] DEVICE(int64_t) {
    float sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += i >= start && i < start + width ? row[i - start] : cache[i];
    *total = sum;
    for (int64_t c = 0; c < width; ++c) cache[start + c] = row[c];
  });
  return HAWKEYE_OK;
}
