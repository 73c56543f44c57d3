/* Preloaded to make the disk and the wall clock misbehave.
 * disk: an errno for writes to run files, `stall` until the setting changes, or `hang` for good.
 * snapshots: a folder that gets a copy of the run file after each write, which is what a kill at that moment leaves.
 * clock_jump: seconds added to the wall clock. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "config.h"

static int is_run_file(int fd, char *path) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, 4095);
    path[length < 0 ? 0 : length] = 0;
    return strstr(path, ".h5") != NULL;
}

static void snapshot(const char *path) {
    static int count;
    const char *folder = setting(-1, "snapshots");
    if (!folder || strstr(path, ".part")) return;
    char name[4200];
    snprintf(name, sizeof name, "%.*s/%05d.h5", (int)strcspn(folder, "\n"), folder, count++);
    int from = open(path, O_RDONLY), to = open(name, O_WRONLY | O_CREAT, 0666);
    while (sendfile(to, from, NULL, 1 << 24) > 0) {}
    close(from);
    close(to);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    char path[4096];
    if (!is_run_file(fd, path)) return syscall(SYS_pwrite64, fd, data, size, offset);
    const char *action;
    while (reload(), (action = setting(-1, "disk")) && !strncmp(action, "stall", 5)) note("stalled"), usleep(100000);
    /* It never wakes, like a write to a dead server. One that wakes looks short of CPU on a busy machine. */
    while (action && !strncmp(action, "hang", 4)) pause();
    if (action) return note("refused"), errno = atoi(action), -1;
    ssize_t written = syscall(SYS_pwrite64, fd, data, size, offset);
    snapshot(path);
    return written;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) { return pwrite64(fd, data, size, offset); }

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) {
        reload();
        time->tv_sec += number(-1, "clock_jump", 0);
    }
    return result;
}
