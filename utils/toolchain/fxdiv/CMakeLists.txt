# pthreadpool downloads FXdiv unless it is given a source tree. This one stands
# for the header that Debian installs.
add_library(fxdiv INTERFACE)
