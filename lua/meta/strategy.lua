---@meta _
--- The part of `dptlua.core` under masters and workers.

--- Messages name ranks of the whole job, and nil is any of them.
---@class dptlua.core
---@field team_split fun(color: integer): userdata collective
---@field team_enter fun(team: userdata): userdata the one that was current
---@field is_whole_job fun(): boolean no team has been entered
---@field send_text fun(rank: integer, tag: integer, text: string)
---@field send_tensor fun(rank: integer, tag: integer, tensor: dpt.Tensor)
---@field receive_text fun(rank: integer?, tag: integer): string, integer and its sender
---@field receive_tensor fun(rank: integer, tag: integer): dpt.Tensor on the CPU
---@field has_message fun(rank: integer?, tag: integer): boolean
---@field gather_flat fun(tensors: dpt.Tensor[]): dpt.Tensor into which they move
---@field gem fun(contact: table) with the fields of `dpt_gem`
---@field card_usage fun(): number?, number percent and bytes, if NVML can tell
local core = {} -- luacheck: ignore 241 (only annotated)

--- `into += scale * (x - minus)` in one pass, for f32 tensors of one shape on the CPU.
---@param into dpt.Tensor
---@param scale number
---@param x dpt.Tensor?
---@param minus dpt.Tensor?
---@return dpt.Tensor into
function core.add_scaled(into, scale, x, minus) end
