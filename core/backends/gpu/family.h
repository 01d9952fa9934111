/* family.h: the schedules that could run a job, among which the tuner chooses. */
#ifndef INGOT_GPU_FAMILY_H
#define INGOT_GPU_FAMILY_H

#include <stdint.h>

enum {
    INGOT_FAMILY_SIZES = 4,
    INGOT_SYSTEM_CANDIDATE = 31, /* the system's own code, which runs no epilogue */
};

/* Jobs of one kind and dtype are a class, and get one schedule, if they agree in all but `work`. */
typedef struct {
    uint32_t candidates; /* by bit, as the kind numbers them */
    uint32_t usual;      /* the one that the kind chooses by itself */
    uint32_t traits;     /* whatever else decides which is the fastest, such as the layout */
    int64_t sizes[INGOT_FAMILY_SIZES]; /* these need agree only to a power of two */
    double work;                       /* as pieces.h counts it */
} ingot_family;

#endif
