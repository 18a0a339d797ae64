int launch(const hawkeye_call* call, void* stream, float* y) {
  float* x = data<float>(call->in[0]);
  const int64_t rows = call->in[0].shape[0], width = call->in[0].shape[1];
  float* sums = static_cast<float*>(call->workspace);
  for_each(stream, rows, [=] DEVICE(int64_t r) {
    const float* row = x + r * width;
    float* out = y + r * width;
    float top = -INFINITY;
    for (int64_t c = 0; c < width; ++c) top = fmaxf(top, row[c]);
    float sum = 0;
    for (int64_t c = 0; c < width; ++c) sum += expf(row[c] - top);
    sums[r] = sum;
    for (int64_t c = 0; c < width; ++c) out[c] = expf(row[c] - top) / sums[r];
    // after the row
  });
  return HAWKEYE_OK;
}

size_t hawkeye_workspace(const hawkeye_call* call) { return call->in[0].shape[0] * sizeof(float); }

int hawkeye_run(const hawkeye_call* call) {
  float* y = data<float>(call->out[0]);
  // before the launch
  return launch(call, call->stream, y);
}
