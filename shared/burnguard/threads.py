from collections.abc import Callable


async def in_thread[**P, T](call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    import asyncio  # 20 ms that a plain script need not pay.

    return await asyncio.to_thread(call, *args, **kwargs)
