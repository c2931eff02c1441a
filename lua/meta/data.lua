---@meta _
--- The data layer's part of `dptlua.core`.

---@class dpt.Loader
local Loader = {} -- luacheck: ignore 241 (only annotated)

--- Batches in an epoch; the last may be short.
---@return integer
function Loader:steps() end

--- For a generic `for`: this rank's inputs and targets in each batch of one epoch.
---@param number integer from 1
---@param first_batch integer? from 1
---@return fun(): dpt.Tensor, dpt.Tensor
---@return nil
---@return nil
---@return any closing restores the batch context
function Loader:epoch(number, first_batch) end

--- Ends the reader threads.
function Loader:close() end

---@alias dpt.core.Fields { dtype: dpt.DType, shape: integer[] }[]

--- A `call` makes a scan collective; with nil, each rank scans for itself. Samples count from 1.
---@class dptlua.core
---@field open_synthetic fun(side: integer, classes: integer): userdata
---@field open_idx fun(folder: string, prefix: string): userdata
---@field open_cifar fun(paths: string[], label_bytes: integer): userdata
---@field open_folders fun(call: string?, root: string, allows_empty: boolean): userdata
---@field open_list fun(call: string?, path: string, ...: string?): userdata
---@field open_paths fun(list: string, limit: integer?): userdata with samples named for its lines
---@field open_files fun(paths: string[]): userdata
---@field open_records fun(call: string?, paths: string[], ...: string?): userdata, string?
---@field open_arrays fun(paths: string[], names: string[], ...: any): userdata
---@field source_of_tensors fun(inputs: dpt.Tensor[], targets: dpt.Tensor[]): userdata
---@field source_of_function fun(count: integer, get: function, ...: dpt.Tensor[]): userdata
---@field is_image fun(path: string): boolean by its name or its content
---
---@field source_count fun(source: userdata): integer
---@field source_classes fun(source: userdata): string[]? if the data names them
---@field source_layout fun(source: userdata): dpt.core.Fields, dpt.core.Fields inputs and targets
---@field source_name fun(source: userdata, index: integer): string
---@field source_renumber fun(source: userdata, count: integer, first: integer, ...: any): userdata
---@field source_draw fun(source: userdata, count: integer, seed: integer, keep: boolean): userdata
---@field source_slice fun(source: userdata, first: integer, count: integer, by: integer): userdata
---@field source_without fun(source: userdata, is_left_out: table<integer, true>): userdata
---
--- A survey gives labels, heights and widths, all nil for a bad sample. A problem is its message,
--- and whether its file is at fault.
---@field source_survey fun(source: userdata, depth: string, ...: integer): table, table, table
---@field source_problem fun(source: userdata, depth: string, index: integer): string?, boolean?
---@field progress_begin fun(subject: string?)
---@field progress_note fun(done: integer, total: integer, unit: string)
---
---@field dataset_check fun(source: userdata, transforms: dpt.Transform[]) without reading a file
---@field dataset_layout fun(source: userdata, transforms: table): dpt.core.Fields, dpt.core.Fields
---@field loader_create fun(source: userdata, transforms: table, ...: any): dpt.Loader
