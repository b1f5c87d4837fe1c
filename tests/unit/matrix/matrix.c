// SPDX-License-Identifier: MIT
#include "tools/matrix/matrix.h"

#include <string.h>

#include "common/units.h"
#include "tests/unit/unit.h"

#define CLEAN "workload,a,b,feature:f\none,1.5,,-2\ntwo,0,4,\n"

static struct matrix parse(const char *text)
{
	char error[MATRIX_ERROR_SIZE];
	struct matrix matrix;

	if (!matrix_parse(&matrix, text, strlen(text), error))
		fail_msg("%s, in: %s", error, text);
	return matrix;
}

static char *written(const struct matrix *matrix)
{
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	assert_true(matrix_write(matrix, stream));
	fclose(stream);
	return text;
}

static void assert_same_values(const double *one, const double *other, size_t count)
{
	while (count--)
		assert_true(one[count] == other[count] ||
			    (isnan(one[count]) && isnan(other[count])));
}

static void assert_same_names(char **one, char **other, size_t count)
{
	while (count--)
		assert_string_equal(one[count], other[count]);
}

static void assert_reads_back(const struct matrix *matrix)
{
	char *text = written(matrix);
	struct matrix copy = parse(text);

	assert_int_equal(copy.rows, matrix->rows);
	assert_int_equal(copy.columns, matrix->columns);
	assert_int_equal(copy.features, matrix->features);
	assert_same_names(copy.row_names, matrix->row_names, copy.rows);
	assert_same_names(copy.column_names, matrix->column_names, copy.columns);
	assert_same_names(copy.feature_names, matrix->feature_names, copy.features);
	assert_same_values(copy.cells, matrix->cells, copy.rows * copy.columns);
	assert_same_values(copy.feature_values, matrix->feature_values, copy.rows * copy.features);
	matrix_destroy(&copy);
	free(text);
}

static void every_saved_form_reads_as_the_clean_file(void **state)
{
	static const char *const forms[] = {
		CLEAN,
		"feature:f,b,Workload,a\n-2,,one,1.5\n,4,two,0\n-2,4,Total,1.5\n",
		"workload,a,b,feature:f\rone,1.5,,-2\rtwo,0,4,",
		"\xef\xbb\xbf\"workload\",\"a\",b,feature:f\r\n\"one\",\"1.5\",\"\",-2\r\ntwo,0,4,\r\n",
		"\n\nworkload,a,b,feature:f\n,,,\n,-,-,-\none,1.5,,-2\n  \ntwo,0,4,\n\n",
		"sep=;\nworkload;a;b;feature:f\none;1,5;;-2\ntwo;0;4;\n",
		"workload\ta\tb\tfeature:f\none\t1.5\t\t-2\ntwo\t0\t4\t\n",
		"workload,feature:f,b,a\none,-2,,1.5\ntwo,,4,0\n",
		"Results,,,,,\n,a,b,feature:f,,\n one , 15e-1 , NA , -2 ,,\ntwo,Failed,+4.0,nan,,\n",
	};

	for (size_t index = 0; index < ARRAY_SIZE(forms); index++) {
		struct matrix matrix = parse(forms[index]);
		char *text;

		assert_true(matrix_sort_columns(&matrix));
		text = written(&matrix);
		assert_string_equal(text, CLEAN);
		free(text);
		matrix_destroy(&matrix);
	}
}

static void a_refusal_names_the_line_and_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "line 1: no header" },
		{ "threads=1,threads=2\n3,4\n", "line 1: no column names the rows" },
		{ "w,a,a\n", "line 1: two columns are named 'a'" },
		{ "w,a,,b\n", "line 1: column 3 has no name" },
		{ "w,feature:f\n", "line 1: no column is a configuration" },
		{ "w,a\r\n\r\nx,fast\r\n", "line 3: 'fast' under 'a' is not a number" },
		{ "w,a\r\"x\ry\",1\rz,-1\r", "line 4: '-1' under 'a' is negative" },
		{ "w,a\nx,0x10\n", "line 2: '0x10' under 'a' is not a number" },
		{ "w,a\nx,1e999\n", "line 2: '1e999' under 'a' is out of range" },
		{ "w,a\nx,\"1,234\"\n", "line 2: '1,234' under 'a' is not a plain number" },
		{ "w;a\nx;1,5\ny;1.234\n", "line 3: '1.234' under 'a' has another decimal mark" },
		{ "w,a,b\nx,1\n", "line 2: the header has 3 fields, but this row has 2" },
		{ "w,a\nx,1,2\n", "line 2: the header has 2 fields, but this row has 3" },
		{ "w,a\nx\"y,1\n", "line 2: a quote is out of place" },
		{ "w,a\n\"x,1\ny,2\n", "line 2: a quote is never closed" },
	};
	char error[MATRIX_ERROR_SIZE];
	struct matrix matrix;

	for (size_t index = 0; index < ARRAY_SIZE(cases); index++) {
		assert_false(
			matrix_parse(&matrix, cases[index][0], strlen(cases[index][0]), error));
		error[strlen(cases[index][1])] = 0;
		assert_string_equal(error, cases[index][1]);
		assert_int_equal(matrix.rows + matrix.columns, 0);
	}
	assert_false(matrix_parse(&matrix, "\377\376w\0,\0a\0", 8, error));
	assert_non_null(strstr(error, "UTF-8"));
}

static void too_many_rows_or_columns_are_refused(void **state)
{
	char error[MATRIX_ERROR_SIZE], *text;
	struct matrix matrix;
	size_t size;

	for (int wide = 0; wide < 2; wide++) {
		FILE *stream = open_memstream(&text, &size);

		fputs("w,a", stream);
		for (int index = 0; index < (wide ? MATRIX_MOST_COLUMNS : MATRIX_MOST_ROWS + 1);
		     index++)
			fprintf(stream, wide ? ",%d" : "\nx,%d", index);
		fclose(stream);
		assert_false(matrix_parse(&matrix, text, size, error));
		assert_non_null(strstr(error, wide ? "line 1: more than 5000 columns" :
						     "line 100002: more than 100000 rows"));
		free(text);
	}
}

static void names_stay_text_and_read_back_unchanged(void **state)
{
	static const char *const names[] = { "=1+1",   "-O2", "@x",  "007",  "1e5",
					     "TRUE",   "'=x", "'a'", "a,b;", "\"q\"",
					     "a\r\nb", " x ", "\t=x" };
	const char *start = "workload,'=1+1,'-O2,'@x,'007,'1e5,'TRUE,''=x,'a',\"a,b;\",";
	struct matrix matrix = { 0 };
	char *text;

	for (size_t index = 0; index < ARRAY_SIZE(names); index++) {
		assert_true(matrix_add_row(&matrix, names[index]));
		assert_true(matrix_add_row(&matrix, names[index]));
		assert_true(matrix_add_column(&matrix, names[index]));
		assert_true(matrix_add_feature(&matrix, names[index]));
		matrix_row(&matrix, index)[index] = 1.0 / (index + 3);
	}
	for (size_t index = 0; index < ARRAY_SIZE(names); index++)
		assert_true(matrix_row(&matrix, index)[index] == 1.0 / (index + 3));
	text = written(&matrix);
	assert_memory_equal(text, start, strlen(start));
	assert_reads_back(&matrix);
	free(text);
	matrix_destroy(&matrix);
}

static void a_mutated_file_is_refused_by_line_or_reads_back(void **state)
{
	static const char alphabet[] = ",,;\t\"\"\r\n\n '=-.0159ea\xef";
	struct seed seed = seeded(1);
	int accepted = 0, rounds = 6000;

	for (int round = 0; round < rounds; round++) {
		char text[128] = CLEAN, error[MATRIX_ERROR_SIZE];
		size_t size = strlen(text);
		struct matrix matrix;

		for (unsigned int edits = 1 + below(&seed, 4); edits; edits--) {
			size_t place = below(&seed, size), removed = below(&seed, 2);
			size_t added = below(&seed, 2);

			memmove(text + place + added, text + place + removed,
				size - place - removed);
			size += added - removed;
			if (added)
				text[place] = alphabet[below(&seed, sizeof(alphabet))];
		}
		if (!matrix_parse(&matrix, text, size, error)) {
			assert_memory_equal(error, "line ", 5);
			continue;
		}
		accepted++;
		assert_reads_back(&matrix);
		matrix_destroy(&matrix);
	}
	assert_in_range(accepted, rounds / 10, rounds * 9 / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_saved_form_reads_as_the_clean_file),
		cmocka_unit_test(a_refusal_names_the_line_and_the_cause),
		cmocka_unit_test(too_many_rows_or_columns_are_refused),
		cmocka_unit_test(names_stay_text_and_read_back_unchanged),
		cmocka_unit_test(a_mutated_file_is_refused_by_line_or_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
