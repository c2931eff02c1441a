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
--- Adds, with broadcasting; the same as `a + b`.
---@field add dpt.BinaryOp
--- Subtracts, with broadcasting; the same as `a - b`.
---@field sub dpt.BinaryOp
--- Multiplies element by element, with broadcasting; the same as `a * b`.
---@field mul dpt.BinaryOp
--- Divides, with broadcasting; the same as `a / b`.
---@field div dpt.BinaryOp
--- Raises to a power, with broadcasting; the same as `a ^ b`.
---@field pow dpt.BinaryOp
--- The greater of each pair of elements.
---@field maximum dpt.BinaryOp
--- The lesser of each pair of elements.
---@field minimum dpt.BinaryOp
--- A `u8` mask of where `a == b`.
---@field eq dpt.BinaryOp
--- A `u8` mask of where `a ~= b`.
---@field ne dpt.BinaryOp
--- A `u8` mask of where `a < b`.
---@field lt dpt.BinaryOp
--- A `u8` mask of where `a <= b`.
---@field le dpt.BinaryOp
--- A `u8` mask of where `a > b`.
---@field gt dpt.BinaryOp
--- A `u8` mask of where `a >= b`.
---@field ge dpt.BinaryOp
--- Negates each element; the same as `-x`.
---@field neg dpt.UnaryOp
--- The absolute value of each element.
---@field abs dpt.UnaryOp
--- The exponential of each element.
---@field exp dpt.UnaryOp
--- The natural logarithm of each element.
---@field log dpt.UnaryOp
--- The square root of each element.
---@field sqrt dpt.UnaryOp
--- Replaces negative elements with 0.
---@field relu dpt.UnaryOp
--- Gives `1 / (1 + exp(-x))` for each element.
---@field sigmoid dpt.UnaryOp
--- The hyperbolic tangent of each element.
---@field tanh dpt.UnaryOp
--- The Gaussian error linear unit, in its exact form.
---@field gelu dpt.UnaryOp
--- Gives `x * sigmoid(x)` for each element.
---@field silu dpt.UnaryOp
--- Replaces negative elements with `alpha * (exp(x) - 1)`; `alpha` is 1 by default.
---@field elu fun(x: dpt.Tensor, alpha?: number): dpt.Tensor
--- Multiplies negative elements by `slope`, 0.3 by default.
---@field leaky_relu fun(x: dpt.Tensor, slope?: number): dpt.Tensor
--- Keeps each element within the bounds that are given.
---@field clamp fun(x: dpt.Tensor, min?: number, max?: number): dpt.Tensor
--- The sum along `dim`, or of all the elements.
---@field sum dpt.Reduction
--- The mean along `dim`, or of all the elements.
---@field mean dpt.Reduction
--- The greatest along `dim`, or of all the elements.
---@field max dpt.Reduction
--- The least along `dim`, or of all the elements.
---@field min dpt.Reduction
--- The position, from 0, of the first greatest along `dim`, or of all the elements.
---@field argmax dpt.Reduction
--- The position, from 0, of the first least along `dim`, or of all the elements.
---@field argmin dpt.Reduction
--- Turns logits into probabilities along `dim`, by default the last.
---@field softmax fun(x: dpt.Tensor, dim?: integer): dpt.Tensor
--- The matrix product of `{..., m, k}` and `{k, n}` or `{..., k, n}`.
---@field matmul fun(a: dpt.Tensor, b: dpt.Tensor): dpt.Tensor
--- The same elements in another shape, of which one size may be -1.
---@field reshape fun(x: dpt.Tensor, shape: integer[]): dpt.Tensor
--- A copy with the dimensions in the order of `dims`.
---@field permute fun(x: dpt.Tensor, dims: integer[]): dpt.Tensor
--- A copy of the positions from `first` to `last`, by default the end, along `dim`.
---@field slice fun(x: dpt.Tensor, dim: integer, first: integer, last?: integer): dpt.Tensor

---@class dpt.ConvOptions
---@field stride? dpt.Pair 1 by default
---@field dilation? dpt.Pair 1 by default
---@field groups? integer 1 by default
---@field padding? dpt.Padding "valid" by default
---@field max_pool? boolean gives the 2x2 `max_pool` of the result, in less time and memory

---@class dpt.PoolOptions
---@field kernel? dpt.Pair 2 by default
---@field stride? dpt.Pair the kernel by default
---@field padding? dpt.Padding "valid" by default

---@class dpt.NormOptions
---@field training? boolean
---@field momentum? number 0.99 by default
---@field epsilon? number 1e-3 by default
---@field sync? boolean
---@field relu? boolean

--- The functions under the layers and the methods of tensors.
---@class dpt.Ops: dpt.TensorOps
--- Joins tensors along `dim`, by default the first.
---@field concat fun(tensors: dpt.Tensor[], dim?: integer): dpt.Tensor
--- Multiplies the last dimension by a `{outputs, inputs}` weight, and adds the bias.
---@field dense fun(x: dpt.Tensor, weight: dpt.Tensor, bias?: dpt.Tensor): dpt.Tensor
--- The greatest value of each window of images.
---@field max_pool fun(x: dpt.Tensor, options?: dpt.PoolOptions): dpt.Tensor
--- The mean of each window of images, without its padding.
---@field avg_pool fun(x: dpt.Tensor, options?: dpt.PoolOptions): dpt.Tensor
--- The mean of each channel of each image, as `{batch, channels}`.
---@field global_avg_pool dpt.UnaryOp
--- Zeroes a random share of the elements, and scales the rest to keep the mean.
---@field dropout fun(x: dpt.Tensor, rate: number): dpt.Tensor
local ops = {}

--- Convolves a batch of NHWC images with filters.
---@param x dpt.Tensor
---@param weight dpt.Tensor `{filters, height, width, channels / groups}`
---@param bias? dpt.Tensor
---@param options? dpt.ConvOptions
---@return dpt.Tensor
function ops.conv2d(x, weight, bias, options) end

--- Normalises each channel of `x + bias` and adds any residual. In training it uses the statistics
--- of the batch, and updates the moving ones.
---@param x dpt.Tensor
---@param scale dpt.Tensor
---@param shift dpt.Tensor
---@param moving_mean dpt.Tensor
---@param moving_variance dpt.Tensor
---@param residual? dpt.Tensor
---@param bias? dpt.Tensor
---@param options? dpt.NormOptions
---@return dpt.Tensor
function ops.batch_norm(x, scale, shift, moving_mean, moving_variance, residual, bias, options) end

--- Normalises along the last dimension; `epsilon` is 1e-3 by default.
---@param x dpt.Tensor
---@param scale dpt.Tensor
---@param shift dpt.Tensor
---@param options? { epsilon?: number }
---@return dpt.Tensor
function ops.layer_norm(x, scale, shift, options) end

--- Scaled dot-product attention over joined queries, keys and values.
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

--- The size of each dimension.
---@return integer[]
function Tensor:shape() end

--- The size of one dimension.
---@param dim integer from 1, or back from -1
---@return integer
function Tensor:size(dim) end

--- The number of elements.
---@return integer
function Tensor:numel() end

--- The type of the elements.
---@return dpt.DType
function Tensor:dtype() end

--- The name of the device that holds it.
---@return string
function Tensor:device() end

--- The only element.
---@return number
function Tensor:item() end

--- Nested lists, or a number for a tensor with no dimensions.
---@return any
function Tensor:totable() end

--- The tensor in another type, or on another device.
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
---@field dtype? dpt.DType "f32" by default
---@field device? string
---@field requires_grad? boolean

---@alias dpt.Constructor fun(shape: integer[], options?: dpt.TensorOptions): dpt.Tensor

---@class dptlua.core
---@field ops dpt.Ops
---@field tensor_metatable table
--- Makes a tensor from a number or nested lists of numbers.
---@field tensor fun(values: number|table, options?: dpt.TensorOptions): dpt.Tensor
--- Makes a tensor of zeros.
---@field zeros dpt.Constructor
--- Makes a tensor of ones.
---@field ones dpt.Constructor
--- Makes a tensor with one value throughout.
---@field full fun(shape: integer[], value: number, options?: dpt.TensorOptions): dpt.Tensor
--- Draws a tensor uniformly from [0, 1).
---@field rand dpt.Constructor
--- Draws a tensor from the standard normal distribution.
---@field randn dpt.Constructor
---@field draw fun(shape: integer[], distribution: string, scale: number, shift: number): dpt.Tensor
---@field placeholder fun(shape: integer[]): dpt.Tensor a shape without data
---@field copy fun(tensor: dpt.Tensor, caller: string, requires_grad: boolean): dpt.Tensor
---@field move fun(tensor: dpt.Tensor, device: string) in place
--- Whether the value is a tensor.
---@field is_tensor fun(value: any): boolean
---@field is_leaf fun(value: any): boolean whether it is a tensor made with requires_grad
---@field release fun(value: any) closes a tensor, and ignores anything else
