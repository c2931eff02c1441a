# Builds the example against an installed dptlua; see docs/embedding.md.
cmake_minimum_required(VERSION 3.21)
project(simulation LANGUAGES C)

find_package(dptlua 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(simulation simulation.c)
target_link_libraries(simulation PRIVATE dptlua::dptlua MPI::MPI_C)
