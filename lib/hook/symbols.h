/* SPDX-License-Identifier: MIT */
/* The symbols that the loader hook redirects, wherever a library of a known kind defines them. */
#ifndef CORELEND_LIB_HOOK_SYMBOLS_H
#define CORELEND_LIB_HOOK_SYMBOLS_H

/* A library is of the first kind whose symbol it defines. LLVM's runtime has libgomp's too. */
#define FOR_EACH_HOOK_KIND(DO)                  \
	DO(HOOK_LIBOMP, "__kmpc_fork_call")     \
	DO(HOOK_LIBGOMP, "GOMP_parallel_start") \
	DO(HOOK_OPENBLAS, "exec_blas_async_wait")

/* Those that the runtime treats alike stand together, since it names them by ranges. */
#define FOR_EACH_HOOK_SYMBOL(DO)                          \
	DO(GOMP_parallel)                                 \
	DO(GOMP_parallel_sections)                        \
	DO(GOMP_parallel_loop_static)                     \
	DO(GOMP_parallel_loop_dynamic)                    \
	DO(GOMP_parallel_loop_guided)                     \
	DO(GOMP_parallel_loop_nonmonotonic_dynamic)       \
	DO(GOMP_parallel_loop_nonmonotonic_guided)        \
	DO(GOMP_parallel_loop_runtime)                    \
	DO(GOMP_parallel_loop_nonmonotonic_runtime)       \
	DO(GOMP_parallel_loop_maybe_nonmonotonic_runtime) \
	DO(GOMP_parallel_reductions)                      \
	DO(GOMP_parallel_start)                           \
	DO(GOMP_parallel_sections_start)                  \
	DO(GOMP_parallel_loop_static_start)               \
	DO(GOMP_parallel_loop_dynamic_start)              \
	DO(GOMP_parallel_loop_guided_start)               \
	DO(GOMP_parallel_loop_runtime_start)              \
	DO(GOMP_parallel_end)                             \
	DO(GOMP_barrier)                                  \
	DO(GOMP_loop_end)                                 \
	DO(GOMP_sections_end)                             \
	DO(GOMP_barrier_cancel)                           \
	DO(GOMP_loop_end_cancel)                          \
	DO(GOMP_sections_end_cancel)                      \
	DO(GOMP_taskwait)                                 \
	DO(GOMP_taskgroup_end)                            \
	DO(GOMP_ordered_start)                            \
	DO(omp_display_env)                               \
	DO(omp_display_env_)                              \
	DO(omp_display_env_8_)                            \
	DO(omp_get_max_threads)                           \
	DO(omp_get_max_threads_)                          \
	DO(omp_set_num_threads)                           \
	DO(omp_set_num_threads_)                          \
	DO(omp_set_num_threads_8_)                        \
	DO(__kmpc_fork_call)                              \
	DO(__kmpc_push_num_threads)                       \
	DO(__kmpc_serialized_parallel)                    \
	DO(__kmpc_omp_taskwait)                           \
	DO(__kmpc_barrier)                                \
	DO(kmp_get_blocktime)                             \
	DO(kmp_get_blocktime_)                            \
	DO(kmp_set_blocktime)                             \
	DO(kmp_set_blocktime_)                            \
	DO(exec_blas_async)                               \
	DO(exec_blas_async_wait)                          \
	DO(goto_set_num_threads)                          \
	DO(blas_memory_alloc)

#define HOOK_KIND_NAME(kind, symbol) kind,
enum hook_kind {
	FOR_EACH_HOOK_KIND(HOOK_KIND_NAME) HOOK_KIND_COUNT
};

#define HOOK_SYMBOL_NAME(symbol) HOOK_##symbol,
enum hook_symbol {
	FOR_EACH_HOOK_SYMBOL(HOOK_SYMBOL_NAME) HOOK_SYMBOL_COUNT
};

#endif
