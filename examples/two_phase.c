/* The two phases of a call, for one operator and for a model: two_phase examples/tiny_unet.onnx */

#include <inttypes.h>
#include <lamina/lamina.h>
#include <stdio.h>
#include <stdlib.h>

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "two_phase: %s\n", lamina_error_message());
  exit(1);
}

static void* allocate(size_t bytes) {
  void* memory = calloc(bytes > 0 ? bytes : 1, 1);
  if (memory != NULL) return memory;
  fputs("two_phase: out of memory\n", stderr);
  exit(1);
}

static size_t float_bytes(const lamina_tensor* tensor) {
  size_t bytes = sizeof(float);
  for (int32_t axis = 0; axis < tensor->rank; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

/* One launch, run twice with different addresses. */
static void add_vectors(lamina_context* context) {
  const int64_t shape[] = {3};
  const lamina_tensor vector = {.dtype = LAMINA_FLOAT32, .rank = 1, .shape = shape};
  const lamina_input inputs[] = {{.kind = LAMINA_TENSOR, .tensors = &vector},
                                 {.kind = LAMINA_TENSOR, .tensors = &vector}};
  const lamina_operator add = {.name = "Add"};
  const lamina_call call = {.input_count = 2, .inputs = inputs};
  const lamina_launch* launch = NULL;
  size_t workspace_bytes = 0;
  check(lamina_prepare_operator(context, &add, &call, &launch, &workspace_bytes));

  const float a[] = {1, 2, 3};
  const float b[] = {10, 20, 30};
  float sum[3];
  float total[3];
  void* workspace = allocate(workspace_bytes);
  check(lamina_run(launch, (const void*[]){a, b}, (void*[]){sum}, workspace, workspace_bytes));
  check(lamina_run(launch, (const void*[]){sum, b}, (void*[]){total}, workspace, workspace_bytes));
  printf("a + b + b = %g %g %g\n", total[0], total[1], total[2]);

  free(workspace);
  lamina_launch_release(launch);
}

/* Runs a U-Net on a black image. */
static void segment(lamina_context* context, const char* path) {
  lamina_model* model = NULL;
  check(lamina_model_load(context, path, NULL, 0, &model));
  size_t input_count = 0;
  size_t output_count = 0;
  const lamina_port* port = lamina_model_inputs(model, &input_count);
  const lamina_port* result = lamina_model_outputs(model, &output_count);
  if (input_count != 1 || output_count != 1 || port->rank != 4 || result->dtype != LAMINA_FLOAT32) {
    fputs("two_phase: the model must take one image, and give one float32 tensor\n", stderr);
    exit(1);
  }

  const int64_t shape[] = {1, port->shape[1], 64, 96};
  const lamina_tensor image = {.dtype = LAMINA_FLOAT32, .rank = 4, .shape = shape};
  const lamina_input input = {.kind = LAMINA_TENSOR, .tensors = &image};
  const lamina_call call = {.input_count = 1, .inputs = &input};
  const lamina_launch* launch = NULL;
  size_t workspace_bytes = 0;
  check(lamina_prepare_model(model, &call, &launch, &workspace_bytes));
  lamina_tensor logits;
  check(lamina_launch_output(launch, 0, &logits));

  void* pixels = allocate(float_bytes(&image));
  void* scores = allocate(float_bytes(&logits));
  void* workspace = allocate(workspace_bytes);
  check(lamina_run(launch, (const void*[]){pixels}, (void*[]){scores}, workspace, workspace_bytes));
  printf("%s:", result->name);
  for (int32_t axis = 0; axis < logits.rank; ++axis) printf(" %" PRId64, logits.shape[axis]);
  printf(", with a workspace of %zu bytes\n", workspace_bytes);

  free(workspace);
  free(scores);
  free(pixels);
  lamina_launch_release(launch);
  lamina_model_destroy(model);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: two_phase MODEL\n", stderr);
    return 2;
  }
  lamina_context* context = NULL;
  check(lamina_context_create(NULL, 0, &context));
  add_vectors(context);
  segment(context, argv[1]);
  lamina_context_destroy(context);
  return 0;
}
