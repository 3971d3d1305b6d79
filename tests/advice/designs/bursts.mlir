// A producer that works in bursts of four, and a steady consumer. DEPTH and ROUNDS are filled in.
air.channel @link [1] {buffer_resources = DEPTH : i64}  // fault: bursts
func.func @bursts(%out: memref<ROUNDSx4x256xi32>) {
  air.segment args(%o = %out) : memref<ROUNDSx4x256xi32> {
    %c1 = arith.constant 1 : index
    air.herd @producer tile (%x, %y) in (%w = %c1, %h = %c1) {
      %zero = arith.constant 0 : index
      %step = arith.constant 1 : index
      %four = arith.constant 4 : index
      %rounds = arith.constant ROUNDS : index
      %burst = arith.constant 8000 : i32
      %quick = arith.constant 10 : i32
      %state = memref.alloc() : memref<256xi32, 2>
      %tile = memref.alloc() : memref<256xi32, 2>
      scf.for %round = %zero to %rounds step %step {
        func.call @work(%state, %burst) : (memref<256xi32, 2>, i32) -> ()
        scf.for %i = %zero to %four step %step {
          func.call @work(%tile, %quick) : (memref<256xi32, 2>, i32) -> ()
          air.channel.put @link[] (%tile[] [] []) : (memref<256xi32, 2>)
        }
      }
    }
    air.herd @consumer tile (%x, %y) in (%w = %c1, %h = %c1) args(%result = %o) : memref<ROUNDSx4x256xi32> {
      %zero = arith.constant 0 : index
      %step = arith.constant 1 : index
      %four = arith.constant 4 : index
      %rounds = arith.constant ROUNDS : index
      %steady = arith.constant 2000 : i32
      %tile = memref.alloc() : memref<256xi32, 2>
      scf.for %round = %zero to %rounds step %step {
        scf.for %i = %zero to %four step %step {
          air.channel.get @link[] (%tile[] [] []) : (memref<256xi32, 2>)
          func.call @work(%tile, %steady) : (memref<256xi32, 2>, i32) -> ()
          air.dma_memcpy_nd (%result[%round, %i, 0] [1, 1, 256] [1024, 256, 1], %tile[] [] []) : (memref<ROUNDSx4x256xi32>, memref<256xi32, 2>)
        }
      }
    }
  }
  return
}
func.func private @work(memref<256xi32, 2>, i32)
