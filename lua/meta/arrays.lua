---@meta _
--- The part of `dptlua.core` for array and record files.

---@alias dpt.core.FileFormat
---| "hdf5" | "npy" | "npz" | "safetensors" | "tfrecord"
---| "pickle" | "torch" | "zip" | "gzip" | "lfs_pointer" | "empty" | "unknown"

---@class dptlua.core
---@field crc32c_masked fun(bytes: string): integer as TFRecord stores it
---@field hdf5_verify fun(path: string): true?, string? or nil and why not, with the path
---@field file_format fun(path: string): dpt.core.FileFormat, string what follows "PATH is"
---@field array_names fun(path: string): string[], string sorted; and a listing for messages
---@field arrays_save fun(path: string, format: string, names: string[], tensors: dpt.Tensor[])
---@field arrays_load fun(path: string, names?: string[]): table<string, dpt.Tensor>|dpt.Tensor
---@field hdf5_open_bytes fun(path: string, bytes: string): dpt.core.Hdf5 the path is for messages
---@field zip_member_size fun(path: string, name: string): integer? nil if there is no such member
---@field zip_member fun(path: string, name: string, size: integer): string
