#pragma once
#include <cstdlib>
#define TUNE(name, d)                                                               \
  ([] {                                                                             \
    static const double v = std::getenv(name) ? std::atof(std::getenv(name)) : (d); \
    return v;                                                                       \
  }())
