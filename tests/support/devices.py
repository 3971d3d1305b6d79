"""A device of round numbers, for tests that work out cycles by hand."""

from herdsim.simulator.device.load import load_device, with_fields


def round_device(**changes):
    """npu1's array and descriptor limits, on which a stream moves 4 bytes a cycle and all else is free.

    DRAM never holds a stream back, a stream has room for 256 bytes, and a linalg op does 8 operations a cycle.
    A change is a field or a table of them: `round_device(columns=2, streams={"hop_cycles": 5})`.
    """
    npu1 = load_device("npu1")
    plain = {
        "name": "round",
        "clock_hz": 1e9,
        "stack_bytes": 1024,
        "calibration": None,
        "streams": {
            "bytes_per_cycle": 4,
            "hop_cycles": 0,
            "hop_buffer_bytes": 0,
            "dma_buffer_bytes": 256,
            "descriptor_cycles": 0,
            "lock_cycles": 0,
            "cascade_bytes_per_cycle": 64,
            "cascade_buffer_bytes": 256,
            "mmio_cycles_per_word": 10,
        },
        "control": {name: 0 for name in npu1.control.model_dump()} | {"queue_depth": 4},
        "dram": {
            "read_bytes_per_cycle": 1000,
            "write_bytes_per_cycle": 1000,
            "total_bytes_per_cycle": 2000,
            "full_rate_run_bytes": 0,
            "aliasing_stride_bytes": 0,
            "aliasing_run_bytes": 0,
            "aliasing_efficiency": 1,
        },
        "core": {"ops_per_cycle": {}},
    }
    return with_fields(with_fields(npu1, plain), changes)
