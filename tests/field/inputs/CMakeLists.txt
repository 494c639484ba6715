cmake_minimum_required(VERSION 3.18)
project(hello C)
file(WRITE ${CMAKE_BINARY_DIR}/hello.c "int main(void) { return 0; }")
add_executable(hello ${CMAKE_BINARY_DIR}/hello.c)
