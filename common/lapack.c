// SPDX-License-Identifier: MIT
/*
 * The LAPACKE routines that corelend uses, loaded at the first call. LAPACK, a BLAS and Fortran's
 * runtime take longer to link than all the rest of "corelend run", and most runs never need them.
 */
#include <dlfcn.h>
#include <lapacke.h>
#include <stdio.h>

#include "common/units.h"

/* LAPACK's way to say that it could not begin. */
#define UNAVAILABLE (-1)

/*
 * The reference BLAS and LAPACK come first, by their paths, and so answer LAPACKE's request for
 * them by name. The system's default may be OpenBLAS, which starts threads, takes buffers of 128 MB
 * and tries for ever where it cannot have them.
 */
static void *load(void)
{
	static const char *const paths[] = { REFERENCE_BLAS, REFERENCE_LAPACK, REFERENCE_LAPACKE };
	void *library = NULL;

	for (size_t index = 0; index < ARRAY_SIZE(paths) && (library || !index); index++)
		library = dlopen(paths[index], RTLD_LAZY);
	return library;
}

static void *find(const char *name)
{
	static void *library;
	void *routine;

	library = library ?: load();
	routine = library ? dlsym(library, name) : NULL;
	if (!routine)
		fprintf(stderr, "corelend: cannot load the reference LAPACK: %s\n", dlerror());
	return routine;
}

#define FORWARD(name, ...)                                         \
	({                                                         \
		static typeof(name) *routine;                      \
		routine = routine ?: (typeof(routine))find(#name); \
		routine ? routine(__VA_ARGS__) : UNAVAILABLE;      \
	})

lapack_int LAPACKE_dpotrf_work(int matrix_layout, char uplo, lapack_int n, double *a,
			       lapack_int lda)
{
	return FORWARD(LAPACKE_dpotrf_work, matrix_layout, uplo, n, a, lda);
}

lapack_int LAPACKE_dpotri_work(int matrix_layout, char uplo, lapack_int n, double *a,
			       lapack_int lda)
{
	return FORWARD(LAPACKE_dpotri_work, matrix_layout, uplo, n, a, lda);
}

lapack_int LAPACKE_dtrtri_work(int matrix_layout, char uplo, char diag, lapack_int n, double *a,
			       lapack_int lda)
{
	return FORWARD(LAPACKE_dtrtri_work, matrix_layout, uplo, diag, n, a, lda);
}

lapack_int LAPACKE_dposv_work(int matrix_layout, char uplo, lapack_int n, lapack_int nrhs,
			      double *a, lapack_int lda, double *b, lapack_int ldb)
{
	return FORWARD(LAPACKE_dposv_work, matrix_layout, uplo, n, nrhs, a, lda, b, ldb);
}
