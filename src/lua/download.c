/* Downloads, as handles for the Lua library. One handle has a file, which several requests in turn
 * may fill. */
#include "io/download.h"
#include "lua/binding.h"

#define TRANSFER "dptlua.transfer"

typedef struct transfer {
    dpt_output output;
    dpt_download *download;
} transfer;

static transfer *self(lua_State *L) {
    return luaL_checkudata(L, 1, TRANSFER);
}

static int create(lua_State *L) {
    const char *path = lua_isnoneornil(L, 1) ? NULL : dpt_lua_string(L, 1, "the path");
    transfer *created = lua_newuserdatauv(L, sizeof *created, 0);
    *created = (transfer){0};
    luaL_setmetatable(L, TRANSFER);
    if (path) {
        dpt_lua_check(L, dpt_output_open_unnamed(&created->output, path));
    }
    return 1;
}

static void end_request(transfer *current) {
    dpt_download_close(current->download);
    current->download = NULL;
}

static int close_transfer(lua_State *L) {
    end_request(self(L));
    dpt_output_close(&self(L)->output);
    return 0;
}

static const char *optional_text(lua_State *L, const char *field) {
    return lua_getfield(L, 2, field) == LUA_TNIL ? NULL : dpt_lua_string(L, -1, field);
}

static int64_t integer_field(lua_State *L, const char *field) {
    lua_getfield(L, 2, field);
    return dpt_lua_integer(L, -1, field);
}

static int request(lua_State *L) {
    transfer *current = self(L);
    luaL_checktype(L, 2, LUA_TTABLE);
    const dpt_request wanted = {.url = optional_text(L, "url"),
                                .token = optional_text(L, "token"),
                                .certificates = optional_text(L, "certificates"),
                                .patience_seconds = integer_field(L, "patience"),
                                .output = current->output.temporary ? &current->output : NULL,
                                .offset = integer_field(L, "offset")};
    end_request(current);
    dpt_lua_check(L, dpt_download_start(&current->download, &wanted));
    return 0;
}

static int advance(lua_State *L) {
    luaL_argcheck(L, self(L)->download, 1, "no request was made");
    dpt_download_state state;
    dpt_lua_check(L, dpt_download_advance(self(L)->download, &state));
    lua_newtable(L);
    lua_pushboolean(L, state.is_over);
    lua_setfield(L, -2, "is_over");
    dpt_lua_set_integer(L, "status", state.http_status);
    dpt_lua_set_integer(L, "bytes", state.bytes);
    if (state.total >= 0) {
        dpt_lua_set_integer(L, "total", state.total);
    }
    dpt_lua_set_string(L, "headers", state.is_over ? state.headers : NULL);
    dpt_lua_set_string(L, "failure", state.failure);
    return 1;
}

static int temporary_path(lua_State *L) {
    lua_pushstring(L, self(L)->output.temporary);
    return 1;
}

static int commit(lua_State *L) {
    luaL_argcheck(L, self(L)->output.temporary, 1, "there is no file");
    end_request(self(L));
    dpt_lua_check(L, dpt_output_commit(&self(L)->output));
    return 0;
}

void dpt_lua_open_download(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"request", request}, {"advance", advance},     {"temporary_path", temporary_path},
        {"commit", commit},   {"__gc", close_transfer}, {"__close", close_transfer},
        {NULL, NULL}};
    dpt_lua_define_class(L, TRANSFER, methods);
    lua_pushcfunction(L, create);
    lua_setfield(L, -2, "transfer");
}
