// SPDX-License-Identifier: MIT
/*
 * The LAPACKE routines that corelend uses, loaded at the first call. LAPACK, a BLAS and Fortran's
 * runtime take longer to link than all the rest of "corelend run", and most runs never need them.
 */
#include <dlfcn.h>
#include <lapacke.h>
#include <stdio.h>

#define LIBRARY "liblapacke.so.3"

/* LAPACK's way to say that it could not begin. */
#define UNAVAILABLE (-1)

static void *find(const char *name)
{
	static void *library;
	void *routine;

	library = library ?: dlopen(LIBRARY, RTLD_LAZY);
	routine = library ? dlsym(library, name) : NULL;
	if (!routine)
		fprintf(stderr, "corelend: %s: install " LIBRARY "\n", dlerror());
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
