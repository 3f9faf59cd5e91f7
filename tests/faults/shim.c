// Preloaded into quotad by disk.py. For files under $FAULT_ROOT, it fails or dies at a chosen call, limits the free
// space, and logs writes and syncs, from which disk.py works out what a power cut would leave.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { WRITE = 1, SYNC = 2, RENAME = 4, FAILED_SYNC = 8, LISTING = 16 };
enum { STALLED = 2 };

static struct Control {
    int64_t calls, countdown, error, free_bytes, logging, ignore_syncs, stalling;
    char name[64];
} *control;
static const char *root, *notes;

__attribute__((constructor)) static void attach(void) {
    char path[PATH_MAX];
    root = getenv("FAULT_ROOT"), notes = getenv("FAULT_NOTES");
    snprintf(path, sizeof path, "%s/control", notes);
    int descriptor = open(path, O_RDWR);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (control == MAP_FAILED) abort();
    close(descriptor);
}

static int is_ours(const char *path) { return control && strncmp(path, root, strlen(root)) == 0; }

static int find_path(int descriptor, char *path) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = 0;
    return is_ours(path);
}

// The fault strikes once, and the disk works again afterwards.
static int strikes(int call, const char *path) {
    if (!(control->calls & call) || fnmatch(control->name, path + strlen(root), 0)) return 0;
    if (__atomic_sub_fetch(&control->countdown, 1, __ATOMIC_SEQ_CST) != 0) return 0;
    if (!control->error) raise(SIGKILL);
    errno = control->error;
    return 1;
}

// A second link keeps the inode's number from going to another file.
static void pin(const char *path, ino_t inode) {
    char pinned[PATH_MAX];
    snprintf(pinned, sizeof pinned, "%s/%lu.pin", notes, (unsigned long)inode);
    if (link(path, pinned)) errno = 0;
}

// Each process has its own log, so that one cut short by a kill spoils no other.
static void note(int64_t kind, const char *path, const struct stat *file, int64_t at, const void *data, size_t size) {
    static char log[PATH_MAX];
    static pid_t owner;
    if (!control->logging) return;
    if (owner != getpid()) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        snprintf(log, sizeof log, "%s/%012ld%09ld.log", notes, (long)now.tv_sec, now.tv_nsec);
        owner = getpid();
    }
    pin(path, file->st_ino);
    int64_t header[] = {kind, file->st_ino, at, size};
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, size}};
    int descriptor = open(log, O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (writev(descriptor, parts, 2) < 0) abort();
    close(descriptor);
}

static void note_listing(const char *path, const struct stat *file) {
    char text[1 << 16], child[2 * PATH_MAX];
    size_t size = 0;
    DIR *directory = opendir(path);
    for (struct dirent *entry; (entry = readdir(directory));) {
        struct stat found;
        snprintf(child, sizeof child, "%s/%s", path, entry->d_name);
        if (entry->d_name[0] == '.' || lstat(child, &found) || S_ISSOCK(found.st_mode)) continue;
        pin(child, found.st_ino);
        size += sprintf(text + size, "%lu %d %s\n", (unsigned long)found.st_ino, S_ISDIR(found.st_mode), entry->d_name);
    }
    closedir(directory);
    note(LISTING, path, file, 0, text, size);
}

static int may_write(int descriptor, const char *path, const void *data, size_t size, off64_t at) {
    struct stat file;
    fstat(descriptor, &file);
    if (strikes(WRITE, path)) return 0;
    int64_t growth = at + (int64_t)size - file.st_size;
    if (control->free_bytes >= 0 && growth > 0) {
        if (growth > control->free_bytes) return errno = ENOSPC, 0;
        __atomic_sub_fetch(&control->free_bytes, growth, __ATOMIC_SEQ_CST);
    }
    note(WRITE, path, &file, at, data, size);
    return 1;
}

ssize_t write(int descriptor, const void *data, size_t size) {
    char path[PATH_MAX];
    if (find_path(descriptor, path) && !may_write(descriptor, path, data, size, lseek64(descriptor, 0, SEEK_CUR)))
        return -1;
    return REAL(write)(descriptor, data, size);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t at) {
    char path[PATH_MAX];
    if (find_path(descriptor, path) && !may_write(descriptor, path, data, size, at)) return -1;
    return REAL(pwrite64)(descriptor, data, size, at);
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t at) { return pwrite64(descriptor, data, size, at); }

int fsync(int descriptor) {
    char path[PATH_MAX];
    struct stat file;
    if (!find_path(descriptor, path)) return REAL(fsync)(descriptor);
    if (control->stalling && strstr(path, ".segment")) {
        for (control->stalling = STALLED; control->stalling;) usleep(1000);
    }
    fstat(descriptor, &file);
    if (strikes(SYNC, path)) {
        note(FAILED_SYNC, path, &file, 0, NULL, 0);
        return errno = control->error, -1;
    }
    if (control->ignore_syncs || !control->logging) return 0;
    if (S_ISDIR(file.st_mode)) note_listing(path, &file);
    else note(SYNC, path, &file, file.st_size, NULL, 0);
    return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }

static void give_back(const char *path, int64_t size) {
    if (is_ours(path) && control->free_bytes >= 0) __atomic_add_fetch(&control->free_bytes, size, __ATOMIC_SEQ_CST);
}

int unlink(const char *path) {
    struct stat file;
    if (is_ours(path) && lstat(path, &file) == 0) give_back(path, file.st_size);
    return REAL(unlink)(path);
}

int ftruncate64(int descriptor, off64_t size) {
    char path[PATH_MAX];
    struct stat file;
    if (find_path(descriptor, path) && fstat(descriptor, &file) == 0 && file.st_size > size)
        give_back(path, file.st_size - size);
    return REAL(ftruncate64)(descriptor, size);
}

int rename(const char *from, const char *to) { return is_ours(to) && strikes(RENAME, to) ? -1 : REAL(rename)(from, to); }

static void limit_space(const char *path, struct statvfs64 *disk) {
    if (is_ours(path) && control->free_bytes >= 0) disk->f_bavail = control->free_bytes / disk->f_frsize;
}

int statvfs64(const char *path, struct statvfs64 *disk) {
    int result = REAL(statvfs64)(path, disk);
    if (result == 0) limit_space(path, disk);
    return result;
}

int fstatvfs64(int descriptor, struct statvfs64 *disk) {
    char path[PATH_MAX];
    int result = REAL(fstatvfs64)(descriptor, disk);
    if (result == 0 && find_path(descriptor, path)) limit_space(path, disk);
    return result;
}
