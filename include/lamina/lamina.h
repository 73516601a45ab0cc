/* Lamina's C interface. A call has two phases, for a whole model and for a single operator alike:
 *
 *   prepare  takes descriptions, and returns a launch and the size of its workspace;
 *   run      takes addresses and a workspace.
 *
 * Descriptions are only read during the call that takes them. A zeroed field always means the default.
 * Every object may be used from several threads at once. docs/c-interface.md has examples. */
#ifndef LAMINA_LAMINA_H
#define LAMINA_LAMINA_H

/* NOLINTBEGIN(modernize-*) */

#include <stddef.h>
#include <stdint.h>

#define LAMINA_C_API __attribute__((visibility("default")))
#define LAMINA_MAX_RANK 32

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum lamina_status {
  LAMINA_OK = 0,
  LAMINA_ERROR_MODEL = 1,       /* The model file is missing, broken or inconsistent. */
  LAMINA_ERROR_UNSUPPORTED = 2, /* Valid, but Lamina cannot run it. */
  LAMINA_ERROR_INPUT = 3,       /* An argument does not suit the model or the operator. */
  LAMINA_ERROR_BUDGET = 4,      /* The call does not fit the memory budget. */
  LAMINA_ERROR_WORKSPACE = 5,   /* The workspace is missing or too small. */
  LAMINA_ERROR_MEMORY = 6,      /* An allocation failed, yours or Lamina's. */
  LAMINA_ERROR_OTHER = 7,
  LAMINA_ERROR_CANCELLED = 8 /* The thread's stop check ended the run. */
} lamina_status;

/* About the calling thread's latest error. The text is valid until its next one. */
LAMINA_C_API const char* lamina_error_message(void);
/* After LAMINA_ERROR_BUDGET or LAMINA_ERROR_WORKSPACE: the size that would work. */
LAMINA_C_API int64_t lamina_error_minimum_bytes(void);

/* Such as "0.1.0". */
LAMINA_C_API const char* lamina_version(void);

/* ---- Descriptions ---- */

/* Element types, numbered as in ONNX. */
enum {
  LAMINA_FLOAT32 = 1,
  LAMINA_UINT8 = 2,
  LAMINA_INT8 = 3,
  LAMINA_UINT16 = 4,
  LAMINA_INT16 = 5,
  LAMINA_INT32 = 6,
  LAMINA_INT64 = 7,
  LAMINA_BOOL = 9,
  LAMINA_FLOAT16 = 10,
  LAMINA_FLOAT64 = 11,
  LAMINA_UINT32 = 12,
  LAMINA_UINT64 = 13,
  LAMINA_BFLOAT16 = 16,
  /* Storage types. An element takes a whole byte and lies in its low bits. */
  LAMINA_FLOAT8E4M3FN = 17,
  LAMINA_FLOAT8E4M3FNUZ = 18,
  LAMINA_FLOAT8E5M2 = 19,
  LAMINA_FLOAT8E5M2FNUZ = 20,
  LAMINA_UINT4 = 21,
  LAMINA_INT4 = 22,
  LAMINA_FLOAT4E2M1 = 23,
  LAMINA_FLOAT8E8M0 = 24,
  LAMINA_UINT2 = 25,
  LAMINA_INT2 = 26
};

/* A storage format of docs/formats.md. Calls run on the permuted ones, such as "NHWC". */
typedef struct lamina_format {
  const char* name;
  int64_t block;  /* C0. */
  int64_t groups; /* Of FRACTAL_Z. */
} lamina_format;

/* The element at `index` lies `offset + sum(index[i] * strides[i])` elements from the tensor's address. Only
 * the input region of a launch is read, so with a negative offset the storage may hold just that. */
typedef struct lamina_tensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;   /* Always logical: N, C, H, W for an image in any format. */
  const int64_t* strides; /* May be zero or negative. By default, dense in `format`. */
  int64_t offset;
  const lamina_format* format; /* By default, row-major. */
} lamina_tensor;

enum {
  LAMINA_ABSENT = 0, /* An optional input that is left out. */
  LAMINA_TENSOR = 1, /* `tensors` points to one. */
  LAMINA_TENSOR_LIST =
      2,             /* `count` `tensors`: a variadic input, or a sequence. With dtype 0 one is absent. */
  LAMINA_SCALAR = 3, /* One value of `dtype`. An operator converts it to the type that it needs. */
  LAMINA_SCALAR_LIST = 4, /* `count` such values. */
  LAMINA_INT_ARRAY = 5 /* `count` int64_t `values`, such as a shape or axes. They are part of the launch. */
};

typedef struct lamina_input {
  int32_t kind;
  int32_t dtype;
  int64_t count;
  const lamina_tensor* tensors;
  /* The address of a tensor, scalar or scalar list, if its elements are already there. Prepare reads them
   * only if they decide a shape, and the launch is then for those values. Without them, such a launch is
   * data-dependent. */
  const void* values;
} lamina_input;

/* The half-open range [begin, end) of an axis. Negative ends count from the back, as in NumPy. */
typedef struct lamina_slice {
  int64_t begin;
  int64_t end;
} lamina_slice;

/* What is wanted of an output. Its storage holds just that part. */
typedef struct lamina_output {
  int32_t is_skipped;
  int32_t region_rank; /* Later axes are whole. */
  const lamina_slice* region;
  int32_t stride_count;   /* The output's rank, if there are `strides`. */
  const int64_t* strides; /* These three are as in lamina_tensor. */
  int64_t offset;
  const lamina_format* format;
} lamina_output;

typedef struct lamina_call {
  size_t input_count;
  const lamina_input* inputs; /* In the order of the model or the operator. */
  size_t output_count;        /* By default, all of a model's, and those that an operator must have. */
  const lamina_output* outputs;
  /* Computes only this rank's share of the outputs, or of their regions. */
  int32_t rank;
  int32_t world_size;
} lamina_call;

/* What an attribute's `values` points to. */
enum {
  LAMINA_ATTRIBUTE_INT = 1,     /* An int64_t. */
  LAMINA_ATTRIBUTE_FLOAT = 2,   /* A float. */
  LAMINA_ATTRIBUTE_STRING = 3,  /* The characters of a C string. */
  LAMINA_ATTRIBUTE_INTS = 4,    /* `count` int64_t. */
  LAMINA_ATTRIBUTE_FLOATS = 5,  /* `count` floats. */
  LAMINA_ATTRIBUTE_STRINGS = 6, /* `count` pointers to C strings. */
  LAMINA_ATTRIBUTE_TENSOR = 7   /* A lamina_input: a tensor with its `values`. */
};

typedef struct lamina_attribute {
  const char* name;
  int32_t kind;
  int64_t count;
  const void* values;
} lamina_attribute;

/* An operator of the newest ONNX opset, such as "Conv", or one with its domain, such as "lamina.ToFormat". */
typedef struct lamina_operator {
  const char* name;
  size_t attribute_count;
  const lamina_attribute* attributes;
} lamina_operator;

/* ---- Contexts and models ---- */

enum {
  /* Of a context. */
  LAMINA_OPTION_THREADS = 1,        /* By default, the CPUs that the process may use. */
  LAMINA_OPTION_MEMORY_BUDGET = 2,  /* The most working memory of a call, in bytes. */
  LAMINA_OPTION_DETERMINISTIC = 3,  /* The same bits for any threads, budget and region. */
  LAMINA_OPTION_CACHE_CAPACITY = 4, /* In launches; 10,000 by default. 0 turns the cache off. */
  LAMINA_OPTION_CACHE_BYTES = 5,    /* 16 MiB by default. */
  /* Of a model. These take a `name`. */
  LAMINA_OPTION_DIM_MIN = 6,
  LAMINA_OPTION_DIM_MAX = 7,
  LAMINA_OPTION_OUTPUT = 8,   /* A tensor to compute, in place of the model's own outputs. */
  LAMINA_OPTION_SIGNATURE = 9 /* Of a SavedModel; by default "serving_default", or the only one. */
};

typedef struct lamina_option {
  int32_t key;
  int64_t value;
  const char* name;
} lamina_option;

/* Threads, a budget, and one cache of launches for the operators and models that use it. */
typedef struct lamina_context lamina_context;

LAMINA_C_API lamina_status lamina_context_create(const lamina_option* options, size_t option_count,
                                                 lamina_context** context);
/* Its models stay usable. Like each function that frees, it accepts NULL. */
LAMINA_C_API void lamina_context_destroy(lamina_context* context);

typedef struct lamina_cache_info {
  int64_t hits;
  int64_t misses;
  int64_t entries;
  int64_t bytes;
} lamina_cache_info;

LAMINA_C_API lamina_status lamina_context_cache_info(const lamina_context* context, lamina_cache_info* info);

typedef struct lamina_model lamina_model;

/* The file must not be changed in place while the model is alive. */
LAMINA_C_API lamina_status lamina_model_load(lamina_context* context, const char* path,
                                             const lamina_option* options, size_t option_count,
                                             lamina_model** model);
/* From a file's contents, which are copied. */
LAMINA_C_API lamina_status lamina_model_load_bytes(lamina_context* context, const void* bytes, size_t size,
                                                   const lamina_option* options, size_t option_count,
                                                   lamina_model** model);
LAMINA_C_API void lamina_model_destroy(lamina_model* model);

/* An input or an output. It is valid while its model is. */
typedef struct lamina_port {
  const char* name;
  int32_t dtype;
  int32_t rank;         /* -1 if it is unknown. */
  const int64_t* shape; /* -1 for a dim that is not fixed. */
} lamina_port;

LAMINA_C_API const lamina_port* lamina_model_inputs(const lamina_model* model, size_t* count);
LAMINA_C_API const lamina_port* lamina_model_outputs(const lamina_model* model, size_t* count);

/* ---- Phase one ---- */

/* Everything about a call but its addresses. It can be run any number of times, whatever the cache evicts,
 * while its model, or its operator's context, is alive. */
typedef struct lamina_launch lamina_launch;

/* For a call that is in the cache, these plan nothing and allocate nothing. */
LAMINA_C_API lamina_status lamina_prepare_model(const lamina_model* model, const lamina_call* call,
                                                const lamina_launch** launch, size_t* workspace_bytes);
LAMINA_C_API lamina_status lamina_prepare_operator(lamina_context* context, const lamina_operator* op,
                                                   const lamina_call* call, const lamina_launch** launch,
                                                   size_t* workspace_bytes);
LAMINA_C_API void lamina_launch_release(const lamina_launch* launch);

/* Nonzero if sizes or branches depend on data. Such a launch needs lamina_run_allocating. It has no
 * workspace: Lamina allocates its working memory as it goes, within the budget. */
LAMINA_C_API int lamina_launch_is_data_dependent(const lamina_launch* launch);

LAMINA_C_API size_t lamina_launch_output_count(const lamina_launch* launch);
/* An output as it is stored. It is valid while the launch is. Its dtype is 0 if the launch does not write it,
 * and an error says that a launch is data-dependent. */
LAMINA_C_API lamina_status lamina_launch_output(const lamina_launch* launch, size_t output,
                                                lamina_tensor* tensor);
/* These write one slice for each axis: the part of the whole output that a launch computes, and the part that
 * it reads of an input. `input` counts as the addresses of a run do. */
LAMINA_C_API lamina_status lamina_launch_output_region(const lamina_launch* launch, size_t output,
                                                       lamina_slice* region);
LAMINA_C_API lamina_status lamina_launch_input_region(const lamina_launch* launch, size_t input,
                                                      lamina_slice* region);

/* ---- Phase two ---- */

/* `inputs` has an address for each input, and in place of a list one for each of its members. Those of absent
 * inputs, integer arrays, skipped outputs and empty tensors are not used. Outputs must not overlap inputs,
 * each other or the workspace, which needs no alignment. A repeated run allocates nothing, unless its plan
 * has too many tiles to keep as a list. */
LAMINA_C_API lamina_status lamina_run(const lamina_launch* launch, const void* const* inputs,
                                      void* const* outputs, void* workspace, size_t workspace_bytes);

/* Returns storage for an output, aligned for its elements, or NULL. It is not called for an empty output.
 * What it returns stays yours, also if the run fails. */
typedef void* (*lamina_allocator)(void* user, size_t output, size_t bytes);

typedef struct lamina_result {
  void* data;    /* Dense, in the output's format. */
  int32_t dtype; /* 0 for an output that was not written. */
  int32_t rank;
  int64_t shape[LAMINA_MAX_RANK];
} lamina_result;

/* Runs any launch whose outputs are tensors without strides or offsets, and writes a result for each. */
LAMINA_C_API lamina_status lamina_run_allocating(const lamina_launch* launch, const void* const* inputs,
                                                 void* workspace, size_t workspace_bytes,
                                                 lamina_allocator allocate, void* user,
                                                 lamina_result* results);

/* From now on, the calling thread calls `should_stop` while it plans a model's call, between kernels and on
 * each trip of a loop, and ends with LAMINA_ERROR_CANCELLED if it returns nonzero. It may read a clock, or a
 * flag that another thread sets. NULL removes it. */
LAMINA_C_API void lamina_set_stop_check(int (*should_stop)(void* user), void* user);

/* ---- Tensor sizes on a target ---- */

/* How a device rounds and pads tensors: see docs/targets.md. */
typedef struct lamina_target lamina_target;

/* Takes "cpu", "ascend", or the path of a profile. */
LAMINA_C_API lamina_status lamina_target_load(const char* name_or_path, lamina_target** target);
LAMINA_C_API void lamina_target_destroy(lamina_target* target);

/* The room for a dense tensor of any ONNX dtype but string. Its strides and offset must be the defaults, and
 * its format's `block` defaults to the target's. An `exact` size is neither rounded up nor padded. */
LAMINA_C_API lamina_status lamina_target_tensor_bytes(const lamina_target* target,
                                                      const lamina_tensor* tensor, int exact, int64_t* bytes);
/* The same for elements of 1, 2, 4, 6, 8, 16, 32, 64 or 128 `bits`. The tensor's dtype is not read. */
LAMINA_C_API lamina_status lamina_target_packed_bytes(const lamina_target* target,
                                                      const lamina_tensor* tensor, int32_t bits, int exact,
                                                      int64_t* bytes);

/* ---- Slicing one operator ---- */

/* Says how a call can be cut into pieces, and runs nothing, so its tensors may be in any format. */
typedef struct lamina_slicer lamina_slicer;

/* Of the call's outputs, only their number and formats are read. */
LAMINA_C_API lamina_status lamina_slicer_create(const lamina_operator* op, const lamina_call* call,
                                                lamina_slicer** slicer);
LAMINA_C_API void lamina_slicer_destroy(lamina_slicer* slicer);

/* Whether axes and slices are those of a tensor's logical shape, or of its shape in its format. */
enum { LAMINA_FORM_LOGICAL = 0, LAMINA_FORM_STORED = 1 };

/* docs/formats.md defines these. */
enum {
  LAMINA_AXIS_ELEMENTWISE = 1,
  LAMINA_AXIS_TRANSPOSE = 2,
  LAMINA_AXIS_BROADCAST = 3,
  LAMINA_AXIS_SHIFT = 4,
  LAMINA_AXIS_CONCAT = 5,
  LAMINA_AXIS_SCALE = 6,
  LAMINA_AXIS_WINDOW = 7,
  LAMINA_AXIS_RESHAPE = 8,
  LAMINA_AXIS_IRREGULAR = 9,
  LAMINA_AXIS_REDUCE_SUM = 10,
  LAMINA_AXIS_REDUCE_MEAN = 11,
  LAMINA_AXIS_REDUCE_MAX = 12,
  LAMINA_AXIS_REDUCE_MIN = 13,
  LAMINA_AXIS_REDUCE_PRODUCT = 14
};

typedef struct lamina_operand_axis {
  size_t operand; /* Inputs count as the addresses of a run do. */
  int32_t axis;
} lamina_operand_axis;

/* Axes that are cut together. */
typedef struct lamina_split_axis {
  int32_t kind;
  size_t input_count;
  const lamina_operand_axis* inputs;
  size_t output_count; /* 0 for a reduction. */
  const lamina_operand_axis* outputs;
} lamina_split_axis;

/* The array is valid while the slicer is. */
LAMINA_C_API lamina_status lamina_slicer_axes(const lamina_slicer* slicer, int32_t form,
                                              const lamina_split_axis** axes, size_t* count);

typedef struct lamina_input_slice {
  int32_t rank;                         /* Of `region`; 0 for an absent input. */
  lamina_slice region[LAMINA_MAX_RANK]; /* Empty if the input is not read. */
  /* By logical axis, in either form: how far the piece's window reaches beyond the input. */
  int64_t padding_before[LAMINA_MAX_RANK];
  int64_t padding_after[LAMINA_MAX_RANK];
} lamina_input_slice;

/* Writes what a region of one output needs of each input. The region has a range for each axis, with
 * 0 <= begin <= end <= size, and `slice_count` must be the number of inputs. */
LAMINA_C_API lamina_status lamina_slicer_input_slices(const lamina_slicer* slicer, int32_t form,
                                                      size_t output, const lamina_slice* region,
                                                      size_t region_rank, lamina_input_slice* slices,
                                                      size_t slice_count);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
