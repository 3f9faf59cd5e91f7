-- Reserve, call the provider, then Commit or Release. It does not stream.
local cjson = require "cjson.safe"

local SETTLE_ATTEMPTS = 60

local function post(path, body)
    return ngx.location.capture(path, { method = ngx.HTTP_POST, body = body })
end

local function call(method, request)
    return post("/quotad.v1.QuotaService/" .. method, cjson.encode(request))
end

local function answer(status, body, retry_after)
    ngx.status = status
    ngx.header["Content-Type"] = "application/json"
    ngx.header["Retry-After"] = retry_after
    ngx.print(body)
end

local function refuse(status, message, retry_after)
    answer(status, cjson.encode({ error = { message = message } }), retry_after)
end

-- Both calls are safe to retry.
local function settle(method, request)
    local settled
    for _ = 1, SETTLE_ATTEMPTS do
        settled = call(method, request)
        if settled.status < 500 then break end
        ngx.sleep(1)
    end
    if settled.status ~= 200 then
        ngx.log(ngx.ERR, method, " of ", request.reservation_id, " failed: ", settled.body)
    end
    return settled.status == 200
end

ngx.req.read_body()
local body = ngx.req.get_body_data() or ""
local asked = cjson.decode(body)
if type(asked) ~= "table" or type(asked.max_completion_tokens) ~= "number" or asked.stream or (asked.n or 1) ~= 1 then
    return refuse(400, "send JSON with max_completion_tokens, and without stream or n")
end

local hold = call("Reserve", {
    account = ngx.var.account,
    model = asked.model,
    estimate = { input_tokens = math.ceil(#body / 3), output_tokens = asked.max_completion_tokens },
})
local reply = cjson.decode(hold.body) or { message = "billing is unavailable" }
if hold.status ~= 200 then
    return refuse(hold.status, reply.message, hold.header["Retry-After"])
end

local served = post("/provider", body)
if served.status ~= 200 then
    settle("Release", { reservation_id = reply.reservation_id })
elseif not settle("Commit", {
    reservation_id = reply.reservation_id,
    provider_usage = { format = "USAGE_FORMAT_OPENAI_CHAT", json = served.body },
}) then
    return refuse(502, "the response could not be billed")
end
answer(served.status, served.body)
