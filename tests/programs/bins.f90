! Each thread counts in its own row, but Fortran stores an array by columns. Runs until it is ended.
module counts
  integer(8), volatile :: bins(2, 16) = 0
end module

program histogram
  use omp_lib
  use counts
  implicit none
  integer :: row, bin
  !$omp parallel private(row, bin) num_threads(2)
  row = omp_get_thread_num() + 1
  bin = 0
  do
    bin = mod(bin * 5 + 3, 16)
    bins(row, bin + 1) = bins(row, bin + 1) + 1
  end do
  !$omp end parallel
end program
