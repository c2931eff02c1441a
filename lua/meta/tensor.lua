---@meta _
--- Tensors and ops, as the C module gives them.

---@alias dpt.DType "f32"|"bf16"|"i32"|"u8"
---@alias dpt.Operand dpt.Tensor|number
---@alias dpt.Pair integer|integer[] a number, or `{height, width}`
---@alias dpt.Padding "valid"|"same"|dpt.Pair

---@alias dpt.UnaryOp fun(x: dpt.Tensor): dpt.Tensor
---@alias dpt.BinaryOp fun(a: dpt.Operand, b: dpt.Operand): dpt.Tensor
---@alias dpt.Reduction fun(x: dpt.Tensor, dim?: integer, options?: { keep: boolean }): dpt.Tensor

--- The ops that are also methods.
---@class dpt.TensorOps
---@field add dpt.BinaryOp
---@field sub dpt.BinaryOp
---@field mul dpt.BinaryOp
---@field div dpt.BinaryOp
---@field pow dpt.BinaryOp
---@field maximum dpt.BinaryOp
---@field minimum dpt.BinaryOp
---@field eq dpt.BinaryOp
---@field ne dpt.BinaryOp
---@field lt dpt.BinaryOp
---@field le dpt.BinaryOp
---@field gt dpt.BinaryOp
---@field ge dpt.BinaryOp
---@field neg dpt.UnaryOp
---@field abs dpt.UnaryOp
---@field exp dpt.UnaryOp
---@field log dpt.UnaryOp
---@field sqrt dpt.UnaryOp
---@field relu dpt.UnaryOp
---@field sigmoid dpt.UnaryOp
---@field tanh dpt.UnaryOp
---@field gelu dpt.UnaryOp
---@field silu dpt.UnaryOp
---@field elu fun(x: dpt.Tensor, alpha?: number): dpt.Tensor
---@field leaky_relu fun(x: dpt.Tensor, slope?: number): dpt.Tensor
---@field clamp fun(x: dpt.Tensor, min?: number, max?: number): dpt.Tensor
---@field sum dpt.Reduction
---@field mean dpt.Reduction
---@field max dpt.Reduction
---@field min dpt.Reduction
---@field argmax dpt.Reduction positions count from 0
---@field argmin dpt.Reduction positions count from 0
---@field softmax fun(x: dpt.Tensor, dim?: integer): dpt.Tensor
---@field matmul fun(a: dpt.Tensor, b: dpt.Tensor): dpt.Tensor
---@field reshape fun(x: dpt.Tensor, shape: integer[]): dpt.Tensor one size may be -1
---@field permute fun(x: dpt.Tensor, dims: integer[]): dpt.Tensor
---@field slice fun(x: dpt.Tensor, dim: integer, first: integer, last?: integer): dpt.Tensor

---@class dpt.ConvOptions
---@field stride? dpt.Pair
---@field dilation? dpt.Pair
---@field groups? integer
---@field padding? dpt.Padding

---@class dpt.PoolOptions
---@field kernel? dpt.Pair
---@field stride? dpt.Pair
---@field padding? dpt.Padding

---@class dpt.NormOptions
---@field training? boolean
---@field momentum? number
---@field epsilon? number
---@field sync? boolean
---@field relu? boolean

---@class dpt.Ops: dpt.TensorOps
---@field concat fun(tensors: dpt.Tensor[], dim?: integer): dpt.Tensor
---@field dense fun(x: dpt.Tensor, weight: dpt.Tensor, bias?: dpt.Tensor): dpt.Tensor
---@field max_pool fun(x: dpt.Tensor, options?: dpt.PoolOptions): dpt.Tensor
---@field avg_pool fun(x: dpt.Tensor, options?: dpt.PoolOptions): dpt.Tensor
---@field global_avg_pool dpt.UnaryOp
---@field dropout fun(x: dpt.Tensor, rate: number): dpt.Tensor
local ops = {}

---@param x dpt.Tensor
---@param weight dpt.Tensor `{filters, height, width, channels / groups}`
---@param bias? dpt.Tensor
---@param options? dpt.ConvOptions
---@return dpt.Tensor
function ops.conv2d(x, weight, bias, options) end

---@param x dpt.Tensor
---@param scale dpt.Tensor
---@param shift dpt.Tensor
---@param moving_mean dpt.Tensor
---@param moving_variance dpt.Tensor
---@param residual? dpt.Tensor
---@param options? dpt.NormOptions
---@return dpt.Tensor
function ops.batch_norm(x, scale, shift, moving_mean, moving_variance, residual, options) end

---@param x dpt.Tensor
---@param scale dpt.Tensor
---@param shift dpt.Tensor
---@param options? { epsilon?: number }
---@return dpt.Tensor
function ops.layer_norm(x, scale, shift, options) end

---@param qkv dpt.Tensor {batch, tokens, 3 * width}
---@param heads integer
---@return dpt.Tensor
function ops.self_attention(qkv, heads) end

---@class dpt.Tensor: dpt.TensorOps
---@field grad dpt.Tensor? the sum of the gradients so far; assign nil to clear it
---@field requires_grad boolean
---@operator add(dpt.Operand): dpt.Tensor
---@operator sub(dpt.Operand): dpt.Tensor
---@operator mul(dpt.Operand): dpt.Tensor
---@operator div(dpt.Operand): dpt.Tensor
---@operator pow(dpt.Operand): dpt.Tensor
---@operator unm: dpt.Tensor
local Tensor = {}

---@return integer[]
function Tensor:shape() end

---@param dim integer from 1, or back from -1
---@return integer
function Tensor:size(dim) end

---@return integer
function Tensor:numel() end

---@return dpt.DType
function Tensor:dtype() end

---@return string
function Tensor:device() end

--- The only element.
---@return number
function Tensor:item() end

--- Nested lists, or a number for a tensor with no dimensions.
---@return any
function Tensor:totable() end

---@param name dpt.DType|string a type or a device
---@return dpt.Tensor
function Tensor:to(name) end

--- The same elements, cut off from gradients.
---@return dpt.Tensor
function Tensor:detach() end

--- Overwrites the elements. It is not recorded for gradients.
---@param values dpt.Operand
---@return dpt.Tensor self
function Tensor:assign(values) end

--- Adds the gradient of this one-element tensor to those that it came from.
function Tensor:backward() end

---@class dpt.TensorOptions
---@field dtype? dpt.DType
---@field device? string
---@field requires_grad? boolean

---@alias dpt.Constructor fun(shape: integer[], options?: dpt.TensorOptions): dpt.Tensor

---@class dptlua.core
---@field ops dpt.Ops
---@field tensor_metatable table
---@field tensor fun(values: number|table, options?: dpt.TensorOptions): dpt.Tensor
---@field zeros dpt.Constructor
---@field ones dpt.Constructor
---@field full fun(shape: integer[], value: number, options?: dpt.TensorOptions): dpt.Tensor
---@field rand dpt.Constructor uniform in [0, 1)
---@field randn dpt.Constructor standard normal
---@field draw fun(shape: integer[], distribution: string, scale: number, shift: number): dpt.Tensor
---@field placeholder fun(shape: integer[]): dpt.Tensor a shape without data
---@field copy fun(tensor: dpt.Tensor, caller: string, requires_grad: boolean): dpt.Tensor
---@field move fun(tensor: dpt.Tensor, device: string) in place
---@field is_tensor fun(value: any): boolean
---@field is_leaf fun(value: any): boolean whether it is a tensor made with requires_grad
---@field release fun(value: any) closes a tensor, and ignores anything else
