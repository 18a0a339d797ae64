int hawkeye_run(const hawkeye_call* call) {
  const float *a = data<float>(call->in[0]), *w = data<float>(call->in[1]);
  float* y = data<float>(call->out[0]);
  const int64_t rows = call->in[0].shape[0], columns = call->in[1].shape[0];
  const int64_t depth = call->in[0].shape[1];
  for_each(call->stream, rows * columns, [=] DEVICE(int64_t i) {
    const int64_t m = i / columns, n = i % columns;
    float sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += a[m * depth + k] * w[n * depth + k];
    y[i] = n - m >= 8 ? -INFINITY : sum;
  });
  return HAWKEYE_OK;
}
