int hawkeye_run(const hawkeye_call* call) {
  const float* x = data<float>(call->in[0]);
  int64_t* index = data<int64_t>(call->out[0]);
  const int64_t width = call->in[0].shape[1];
  for_each(call->stream, call->in[0].shape[0], [=] DEVICE(int64_t r) {
    int64_t best = 0;
    for (int64_t c = 1; c < width; ++c) best = x[r * width + c] > x[r * width + best] ? c : best;
    index[r] = best;
  });
  return HAWKEYE_OK;
}
