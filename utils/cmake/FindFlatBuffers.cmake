# Finds FlatBuffers' headers and its compiler. qopt needs no library of it.

find_path(FlatBuffers_INCLUDE_DIR flatbuffers/flatbuffers.h)
find_program(FlatBuffers_COMPILER flatc)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(FlatBuffers REQUIRED_VARS
  FlatBuffers_COMPILER FlatBuffers_INCLUDE_DIR)
