/* Threads checksum their own streams with one lookup table. */
#include "harness.h"

ALIGNED uint32_t crc_table[256];

static uint64_t checksum(int id) {
    uint64_t bytes = 0;
    uint32_t crc = ~id;
    for (; running(); bytes++) crc = crc_table[(crc ^ bytes) & 0xff] ^ crc >> 8;
    return bytes + (crc & 1);
}

int main(int argc, char **argv) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
    return run(argv, checksum, checksum);
}
