"""The service's settings. They live in `CAPSSERVE_*` variables, so that workers see them under any supervisor."""

import ipaddress
import json
import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, FilePath, SecretStr, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from capsserve.cpus import usable_cores
from capsserve.errors import UsageError
from capsserve.schema import first_problem

MIB = 2**20
NAME = re.compile(r"\w[\w.+-]*")  # Of a model or a template.

_PREFIX = "CAPSSERVE_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, frozen=True, allow_inf_nan=False)

    model: Annotated[tuple[str, ...], NoDecode] = Field(default=("digits",), min_length=1)  # Or NAME=PATH.
    model_repository: Path | None = None
    default_model: str | None = None
    template: Annotated[tuple[str, ...], NoDecode] = ()  # Each is NAME=FILE.
    host: str = "127.0.0.1"
    port: int = Field(default=3000, ge=0, le=65535)
    grpc_port: int = Field(default=8001, ge=0, le=65535)
    workers: int = Field(default=1, ge=1)
    backend: str = "auto"
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = Field(default=None, ge=1)  # For all workers together.

    max_batch: int = Field(default=64, ge=1)  # Images.
    max_queue: int = Field(default=4096, ge=1)  # Images, for each model in each worker.
    max_images: int = Field(default=1024, ge=1)
    max_request_mib: float = Field(default=32, gt=0, lt=2048)  # A protobuf message ends at 2 GiB.
    max_megapixels: float = Field(default=120, gt=0)
    decode_memory_mib: float = Field(default=1024, gt=0)  # For all workers together: half for uploads, half for pixels.
    read_timeout: float = Field(default=20, gt=0, le=86400)  # Seconds, as are the next two.
    shutdown_delay: float = Field(default=1, ge=0)
    shutdown_timeout: float = Field(default=25, ge=0)

    api_key: SecretStr | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    access_log: bool = True

    @property
    def named_models(self) -> tuple[str, ...]:
        """A repository takes the place of the default model, and joins those that were asked for."""
        return () if self.model_repository and "model" not in self.model_fields_set else self.model

    @property
    def templates(self) -> dict[str, str]:
        """A file without a name goes by its own."""
        return {name or Path(path).stem: path for name, path in map(split_name, self.template)}

    @property
    def worker_threads(self) -> int:
        return max(1, (self.threads or usable_cores()) // self.workers)

    @property
    def max_request_bytes(self) -> int:
        return int(self.max_request_mib * MIB)

    @property
    def pixel_bytes(self) -> int:
        """One worker's memory for pictures being decoded."""
        return int(self.decode_memory_mib * MIB / self.workers / 2)

    @property
    def upload_bytes(self) -> int:
        """One worker's memory for requests' contents. The largest request must fit, or no retry would help it."""
        return max(self.pixel_bytes, self.max_request_bytes)

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    @field_validator("model", "template", "cors_origins", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if value.startswith("["):
            return json.loads(value)
        return [item.strip() for item in value.split(",") if item.strip()]

    @field_validator("model_repository", mode="before")
    @classmethod
    def _expanded(cls, folder: str | Path | None) -> Path | None:
        return Path(folder).expanduser() if folder else None

    @field_validator("port", "grpc_port", mode="before")
    @classmethod
    def _skip_service_link(cls, value: object, info: ValidationInfo) -> object:
        # Kubernetes sets CAPSSERVE_PORT=tcp://... in every pod beside a Service named capsserve.
        is_link = isinstance(value, str) and value.startswith("tcp://")
        return cls.model_fields[str(info.field_name)].default if is_link else value

    @field_validator("host")
    @classmethod
    def _numeric(cls, host: str) -> str:
        try:
            return "127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))
        except ValueError:
            raise ValueError(f"{host!r} is not an IP address: use 127.0.0.1, or 0.0.0.0 for every interface") from None

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # Secret files end with a newline. An empty key is more likely a missing secret than a wish for no check.
        text = key.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("give a key of printable ASCII characters, or unset the variable")
        return SecretStr(text)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.port and self.port == self.grpc_port:
            raise ValueError(f"HTTP and gRPC cannot share port {self.port}: change --port or --grpc-port")
        if len(self.templates) < len(set(self.template)):
            raise ValueError("two templates have one name: give each its own, as in --template NAME=FILE")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError(f"TLS needs both {_PREFIX}TLS_CERT and {_PREFIX}TLS_KEY")
        if self.tls_cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                raise ValueError(
                    f"cannot use {self.tls_cert} and {self.tls_key} for TLS ({error.strerror}): "
                    "give a PEM certificate and its unencrypted key"
                ) from None
        return self


def split_name(value: str) -> tuple[str | None, str]:
    """NAME=PATH, or a path alone. One that exists is taken whole, since a run's folder may be called lr=0.1."""
    name, equals, path = value.partition("=")
    return (name, path) if equals and NAME.fullmatch(name) and not os.path.lexists(value) else (None, value)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        key = error.errors()[0]["loc"][:1]
        variable = f" ({_PREFIX}{str(key[0]).upper()})" if key else ""
        raise UsageError(f"{first_problem(error)}{variable}") from None


def export_settings(**values: str | int | list[str] | None) -> None:
    """Set the variables of the settings that are not None."""
    for name, value in values.items():
        if value is not None:
            os.environ[_PREFIX + name.upper()] = value if isinstance(value, str) else json.dumps(value)
