//===- MappedFile.h - Open and mapped files -------------------------------===//

#ifndef QOPT_LIB_RUNTIME_FILES_MAPPEDFILE_H
#define QOPT_LIB_RUNTIME_FILES_MAPPEDFILE_H

#include <cerrno>
#include <string>
#include <string_view>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace qopt_runtime {

/// Throws the reason why a system call has failed.
inline void checkCall(bool succeeded, const std::string &what) {
  if (!succeeded)
    throw std::system_error(errno, std::generic_category(), what);
}

struct OpenFile {
  OpenFile(int number, const std::string &what) : number(number) {
    checkCall(number >= 0, what);
  }
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() { close(number); }

  int number;
};

class MappedFile {
public:
  /// Closes the descriptor `number`. `flags` are further ones of `mmap`.
  MappedFile(int number, const char *name, int flags = 0) {
    OpenFile file(number, name);
    struct stat status{};
    checkCall(fstat(file.number, &status) == 0, name);
    if (!S_ISREG(status.st_mode))
      throw std::runtime_error(std::string(name) + " is no file");
    inode = status.st_ino;
    if (status.st_size == 0)
      return;
    void *start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE | flags,
                       file.number, 0);
    checkCall(start != MAP_FAILED, name);
    bytes = {static_cast<const char *>(start),
             static_cast<size_t>(status.st_size)};
  }
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile() { munmap(const_cast<char *>(bytes.data()), bytes.size()); }

  std::string_view bytes;
  ino_t inode;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_FILES_MAPPEDFILE_H
