air.channel @plain []
air.channel @wide [1, 2] {broadcast_shape = [4, 2], buffer_resources = 2 : i64, channel_type = "npu_dma_packet"}
func.func @hierarchy(%in: memref<64xi32>, %out: memref<8x8xi32>) {
  %c1 = arith.constant 1 : index
  air.launch (%x) in (%nx=%c1) args(%a=%in, %b=%out) : memref<64xi32>, memref<8x8xi32> {
    air.channel.put @wide[%x, %x] (%a[%x] [32] [1]) {pad_after = array<i32: 2>, pad_before = array<i32: 0>} : (memref<64xi32>)
    air.channel.put @plain[] (%a[] [] []) dest(%x) : (memref<64xi32>)
    air.segment @stage unroll (%u) in (%nu=%nx) args(%sb=%b) : memref<8x8xi32> attributes {x_loc = 0 : i64} {
      %two = arith.constant 2 : index
      air.herd @cores tile (%tx, %ty) in (%w=%two, %h=%two) args(%hb=%sb) : memref<8x8xi32> attributes {link_with = "mm.o"} {
        %tile = memref.alloc() : memref<4x4xi32, 2 : i32>
        air.channel.get @wide[%tx, %ty] (%tile[] [] []) : (memref<4x4xi32, 2 : i32>)
        air.dma_memcpy_nd (%hb[%tx, 0] [4, %w] [8, 1], %tile[] [] []) {id = 1 : i32} : (memref<8x8xi32>, memref<4x4xi32, 2 : i32>)
        air.custom @nonlinear operands (%tile) : memref<4x4xi32, 2 : i32> attributes {id = 2 : i32}
      }
    }
    air.segment {
    }
  }
  return
}
func.func @tokens(%in: memref<64xi32>) {
  %start = air.wait_all async
  %made, %buffer = air.execute [%start] -> (memref<64xi32, 1>) {
    %alloc = memref.alloc() : memref<64xi32, 1>
    air.execute_terminator %alloc : memref<64xi32, 1>
  } {id = 1 : i32}
  %moved = air.dma_memcpy_nd async [%start, %made] (%buffer[] [] [], %in[] [] []) : (memref<64xi32, 1>, memref<64xi32>)
  %sent = air.channel.put async [%moved] @plain[] (%buffer[] [] []) : (memref<64xi32, 1>)
  %ran = air.launch async [%sent] () in () {
  }
  %freed = air.execute {
    memref.dealloc %buffer : memref<64xi32, 1>
  }
  air.wait_all [%ran, %freed]
  return
}
func.func @ranks(%n: index, %heap: memref<4xf32>, %bases: memref<2xindex>) {
  %all = air.universe.alloc(%n)
  air.rank universe(%all) (%r) in (%count=%n) {
  }
  %there = air.translate %heap, %n, %n, %bases : memref<4xf32>, memref<2xindex>
  return
}
