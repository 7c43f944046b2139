/* Usage: core-latency CPU CPU...
 * For each pair of CPUs, prints both and the nanoseconds that a cache line takes between them.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 500, BATCHES = 21, STOP = -1 };
/* A pair that shares its CPUs with other work is given up after this long. */
static const double PATIENCE = 0.5e9;

/* Two lines, each with one writer, far enough apart to escape the prefetcher. */
static _Alignas(256) atomic_long ping;
static _Alignas(256) atomic_long pong;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void move_to(int cpu)
{
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    if (sched_setaffinity(0, size, set)) {
        perror("sched_setaffinity");
        exit(1);
    }
    CPU_FREE(set);
}

static void *echo(void *unused)
{
    for (long last = 0; last != STOP;) {
        long seen = atomic_load_explicit(&ping, memory_order_acquire);
        if (seen != last)
            atomic_store_explicit(&pong, last = seen, memory_order_release);
    }
    return unused;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median batch's one-way time, or -1 if no batch finished. */
static double measure(int here, int there)
{
    pthread_t partner;
    double batches[BATCHES];
    int done = 0;
    long count = 0;

    ping = pong = 0;
    move_to(there); /* the partner inherits it */
    if (pthread_create(&partner, NULL, echo, NULL)) {
        fputs("cannot start a thread\n", stderr);
        exit(1);
    }
    move_to(here);
    for (double deadline = now() + PATIENCE; done < BATCHES;) {
        double start = now();
        for (int round = 0; round < ROUNDS; round++) {
            atomic_store_explicit(&ping, ++count, memory_order_release);
            for (long spins = 1; atomic_load_explicit(&pong, memory_order_acquire) != count; spins++)
                if (spins % 65536 == 0 && now() > deadline)
                    goto finish;
        }
        batches[done++] = (now() - start) / ROUNDS / 2;
    }
finish:
    ping = STOP;
    pthread_join(partner, NULL);
    qsort(batches, done, sizeof *batches, ascending);
    return done ? batches[done / 2] : -1;
}

int main(int argc, char **argv)
{
    for (int row = 2; row < argc; row++)
        for (int column = 1; column < row; column++) {
            int here = atoi(argv[row]), there = atoi(argv[column]);
            printf("%d %d %.1f\n", here, there, measure(here, there));
        }
    return 0;
}
