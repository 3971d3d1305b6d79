aie.device(npu2_2col) @fifos {
  func.func private @scale(memref<8xi32>) attributes {link_with = "scale.o"}
  %shim = aie.logical_tile<ShimNOCTile>(1, ?)
  %mem = aie.tile(0, 1)
  %a = aie.logical_tile<CoreTile>(?, ?)
  %b = aie.tile(1, 2)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @left(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 2, stride = 2>], {%a}, [2 : i32, 3 : i32]) {padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 1>]>} : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @right(%mem, {%b dimensionsFromStream [<size = 4, stride = 1>]}, 2 : i32) {repeat_count = 2 : i32} : !aie.objectfifo<memref<8xi32>> -> !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @ring(%a, {%b}, 1 : i32) : !aie.objectfifo<memref<2xi32>> = [dense<[1, 2]> : memref<2xi32>]
  aie.objectfifo.link [@in] -> [@left, @right]([] [0, 8])
  aie.objectfifo.allocate @ring(%b)
  aie.cascade_flow(%a, %b)
  %rtp = aie.buffer(%a) {sym_name = "rtp"} : memref<2xi32> = dense<7>
  %barrier = aie.lock(%a, 3) {init = 0 : i32}
  %core = aie.core(%a) {
    aie.use_lock(%barrier, Acquire, 1)
    %held = aie.objectfifo.acquire @left(Consume, 2) : !aie.objectfifosubview<memref<8xi32>>
    %object = aie.objectfifo.subview.access %held[1] : !aie.objectfifosubview<memref<8xi32>> -> memref<8xi32>
    aie.event(0)
    func.call @scale(%object) : (memref<8xi32>) -> ()
    aie.objectfifo.release @left(Consume, 1)
    aie.end
  } {stack_size = 2048 : i32}
  aie.runtime_sequence @go(%x: memref<64xi32>, %n: i32) {
    aiex.npu.rtp_write(@rtp, 0, 5)
    aiex.npu.rtp_write(@rtp, 1, %n) : i32
    aiex.set_lock(%barrier, 1)
    %task = aiex.dma_configure_task_for @in {
      aie.dma_bd(%x : memref<64xi32> offset = %n len = 16 sizes = [2, 1, 4, 4] strides = [16, 0, 4, 1])
      aie.end
    } {issue_token = true, repeat_count = 1 : i32}
    aiex.dma_start_task(%task)
    aiex.dma_await_task(%task)
    aiex.dma_free_task(%task)
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 8][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, issue_token = true, metadata = @in} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.sync {channel = 0 : i32, column = 1 : i32, direction = 1 : i32, row = 0 : i32}
  }
}
aie.device(npu1) @explicit {
  func.func private @unused()
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %tile = aie.tile(0, 2)
  %data = aie.buffer(%tile) : memref<8xi32>
  %staged = aie.buffer(%mem) : memref<8xi32>
  %room = aie.lock(%tile) {init = 1 : i32}
  aie.flow(%shim, DMA : 0, %tile, DMA : 1)
  aie.packet_flow(2) {
    aie.packet_source<%mem, DMA : 0>
    aie.packet_dest<%shim, DMA : 0>
  }
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(S2MM, 0, 0)
  %dma = aie.mem(%tile) {
    %one = arith.constant 1 : i32
    %started = aie.dma_start(S2MM, 1, ^bb1, ^bb2, repeat_count = 3)
  ^bb1:
    aie.use_lock(%room, AcquireGreaterEqual, %one)
    aie.dma_bd(%data : memref<8xi32>) {bd_id = 2 : i32}
    aie.next_bd ^bb1
  ^bb2:
    aie.end
  }
  %memdma = aie.memtile_dma(%mem) {
    %looping = aie.dma(MM2S, 0) [{
      aie.dma_bd(%staged : memref<8xi32> len = 8 sizes = [6] strides = [1] pad [<const_pad_before = 1, const_pad_after = 1>]) {packet = #aie.packet_info<pkt_type = 0, pkt_id = 2>}
    }, {
      aie.dma_bd_packet(0, 2)
      aie.dma_bd(%staged : memref<8xi32>)
    }]
    aie.end
  }
  aie.runtime_sequence(%x: memref<8xi32>, %n: i32) {
    %task = aiex.dma_configure_task(%shim, MM2S, 0) repeat %n : i32 {
      aie.dma_bd(%x : memref<8xi32> len = 4)
      aie.next_bd ^bb1
    ^bb1:
      aie.dma_bd(%x : memref<8xi32> offset = 4 len = 4)
      aie.end
    }
  }
}
