---@meta _
--- The handle under an optimizer. Slots and parameters count from 1.

---@class dpt.core.Optimizer
---@field slots fun(self: dpt.core.Optimizer): string[] the arrays kept for each parameter
---@field view fun(self: dpt.core.Optimizer, slot: integer, parameter: integer): dpt.Tensor
---@field buffers fun(self: dpt.core.Optimizer): dpt.Tensor, dpt.Tensor flat values and gradients
---@field set_terms fun(self: dpt.core.Optimizer, parameter: integer, factor: number, decay: number)
---@field accumulate fun(self: dpt.core.Optimizer, weight: number, is_last: boolean)
---@field is_carrying fun(self: dpt.core.Optimizer): boolean
