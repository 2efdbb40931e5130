/* A QEMU plugin. At each getppid(), it prints how many instructions that thread has run so far.
   With the argument total=FILE, every thread of every process adds to the 8 bytes of that file. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* QEMU's packages ship no qemu-plugin.h, so the four functions in use are declared here. */
typedef uint64_t plugin_id;
struct qemu_plugin_tb;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*)(unsigned, void *), int,
                                          void *);
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, void (*)(plugin_id, unsigned, int64_t));

enum { ARM64_GETPPID = 173, READS_NO_REGISTERS = 0 };

int qemu_plugin_version = 4;
static __thread uint64_t executed __attribute__((tls_model("initial-exec")));
static uint64_t *total;

static void on_execution(unsigned cpu, void *length) { executed += (uintptr_t)length; }

static void on_translation(plugin_id id, struct qemu_plugin_tb *block) {
  void *length = (void *)qemu_plugin_tb_n_insns(block);
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_execution, READS_NO_REGISTERS, length);
}

static void on_syscall(plugin_id id, unsigned cpu, int64_t number) {
  if (total) {
    /* Not at exit: a fork would count its parent's again, and a killed process nothing. */
    __atomic_fetch_add(total, executed, __ATOMIC_RELAXED);
    executed = 0;
  } else if (number == ARM64_GETPPID) {
    dprintf(1, "%" PRIu64 "\n", executed);
  }
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
  if (argc) {
    int file = open(argv[0] + strlen("total="), O_RDWR);
    total = mmap(NULL, sizeof *total, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (total == MAP_FAILED) return 1;
  }
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
  return 0;
}
