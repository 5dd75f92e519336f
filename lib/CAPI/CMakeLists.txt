qopt_layer(Qopt QoptCAPI Dialects.cpp)
