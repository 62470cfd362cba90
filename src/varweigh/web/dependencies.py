"""The dependency that gives a request handler the application's service."""

from typing import Annotated

from fastapi import Depends, Request

from varweigh.service.service import Service


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDependency = Annotated[Service, Depends(_get_service)]
