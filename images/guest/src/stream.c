/*
 * vbench's own implementation of the four kernels of John McCalpin's STREAM benchmark.
 *
 *     stream ELEMENTS WARMUP_SECONDS MEASURE_SECONDS
 *
 * It counts bytes as STREAM does, and gives each kernel's best pass. OpenMP's environment chooses
 * the threads. With no MEASURE_SECONDS to fill (0), it makes ten passes.
 */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { KERNELS = 4, FEWEST_PASSES = 2, UNTIMED_PASSES = 10 };
static const char *const NAMES[KERNELS] = {"Copy:", "Scale:", "Add:", "Triad:"};
static const int ARRAYS_MOVED[KERNELS] = {2, 2, 3, 3};
/* With this factor a pass multiplies the values by about 1.0001, so they seldom need rescaling. */
static const double FACTOR = 0.41425;
static const double TOLERANCE = 1e-8;

static double *restrict a, *restrict b, *restrict c;
static long elements;

#define EACH(...) _Pragma("omp parallel for schedule(static)") \
    for (long i = 0; i < elements; i++) __VA_ARGS__

static void run(int kernel)
{
    switch (kernel) {
    case 0: { EACH(c[i] = a[i]); break; }
    case 1: { EACH(b[i] = FACTOR * c[i]); break; }
    case 2: { EACH(c[i] = a[i] + b[i]); break; }
    default: { EACH(a[i] = b[i] + FACTOR * c[i]); }
    }
}

/* The size of a transparent huge page, or of a page where the kernel has none. */
static long huge_page(void)
{
    long size = 0;
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "r");
    int is_known = file && fscanf(file, "%ld", &size) == 1;
    if (file)
        fclose(file);
    return is_known ? size : sysconf(_SC_PAGESIZE);
}

/* Each array starts on a huge page of its own, and then at another place in the cache's sets. */
static double *allocate(int index)
{
    void *memory;
    if (posix_memalign(&memory, huge_page(), (elements + 2048) * sizeof(double))) {
        fprintf(stderr, "there is no memory for three arrays of %ld elements\n", elements);
        exit(1);
    }
    return (double *)memory + 520 * index;
}

static long count_wrong(const double *array, double expected)
{
    long wrong = 0;
#pragma omp parallel for reduction(+ : wrong)
    for (long i = 0; i < elements; i++)
        wrong += !(fabs(array[i] / expected - 1) < TOLERANCE);
    return wrong;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (elements = atol(argv[1])) < 1) {
        fputs("usage: stream ELEMENTS WARMUP_SECONDS MEASURE_SECONDS\n", stderr);
        return 2;
    }
    double begin = omp_get_wtime() + atof(argv[2]), seconds = atof(argv[3]);
    double best[KERNELS] = {0}, worst[KERNELS] = {0}, sum[KERNELS] = {0};
    double in_a = 1, in_b = 2, in_c = 0;
    long passes = 0, fewest = seconds > 0 ? FEWEST_PASSES : UNTIMED_PASSES;

    a = allocate(0), b = allocate(1), c = allocate(2);
    /* The thread that first touches a page decides its NUMA node. */
    EACH(a[i] = 1, b[i] = 2, c[i] = 0);

    for (long pass = 0; passes < fewest || omp_get_wtime() < begin + seconds; pass++) {
        int counts = pass > 0 && omp_get_wtime() >= begin;
        for (int kernel = 0; kernel < KERNELS; kernel++) {
            double start = omp_get_wtime();
            run(kernel);
            double took = omp_get_wtime() - start;
            if (!counts)
                continue;
            best[kernel] = passes ? fmin(best[kernel], took) : took;
            worst[kernel] = fmax(worst[kernel], took);
            sum[kernel] += took;
        }
        passes += counts;
        in_b = FACTOR * in_a, in_c = in_a + in_b, in_a = in_b + FACTOR * in_c;
        if (in_a > 1e200) {
            in_a /= 1e200, in_b /= 1e200, in_c /= 1e200;
            EACH(a[i] /= 1e200, b[i] /= 1e200, c[i] /= 1e200);
        }
    }

    printf("vbench's implementation of STREAM, not the reference code\n");
    printf("Array size = %ld (elements)\n", elements);
    printf("Number of Threads counted = %d\nPasses measured = %ld\n", omp_get_max_threads(), passes);
    printf("Function    Best Rate MB/s  Avg time     Min time     Max time\n");
    for (int k = 0; k < KERNELS; k++)
        printf("%-8s %17.3f  %.9f  %.9f  %.9f\n", NAMES[k],
               1e-6 * ARRAYS_MOVED[k] * sizeof(double) * elements / best[k], sum[k] / passes,
               best[k], worst[k]);

    long wrong = count_wrong(a, in_a) + count_wrong(b, in_b) + count_wrong(c, in_c);
    if (wrong)
        printf("Failed Validation: %ld elements are wrong\n", wrong);
    else
        printf("Solution Validates: every element is within %g of its value\n", TOLERANCE);
    return wrong > 0;
}
