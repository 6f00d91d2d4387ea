"""Writes report.html. Everything about the run goes in as JSON, which the page's script shows as text."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Pose, angle, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.tools.report.pictures import Pair, heat_map
from loop_closure_ros.tools.report.plan import plan
from loop_closure_ros.tools.report.search_log import SearchLog, Tried

MAX_PICTURED_LOOPS = 250
MAX_PICTURED_REJECTIONS = 20


def write_report(
    path: Path,
    *,
    title: str,
    summary: Mapping[str, Any],
    keyframes: Sequence[KeyframePose],
    corrected: Mapping[KeyframeId, Pose],
    loops: Sequence[LoopConstraint],
    retracted: Mapping[str, str],
    log: SearchLog,
    map_file: MapFile,
) -> None:
    """`corrected` holds `T_map_body`, and `retracted` the reason by constraint id."""
    published = {(loop.query.id, loop.match.id) for loop in loops}
    rejected = [tried for tried in log.tried if (tried.query.id, tried.match.id) not in published]
    rejected.sort(key=lambda tried: -tried.similarity)

    def available(pairs: Sequence[LoopConstraint | Tried]) -> list[Pair]:
        return log.album.available(map_file, ((pair.query.id, pair.match.id) for pair in pairs))

    pictured = available([loop for loop in loops if loop.id in retracted])[:MAX_PICTURED_REJECTIONS]
    pictured += _spread(available(loops), MAX_PICTURED_LOOPS) + available(rejected)[:MAX_PICTURED_REJECTIONS]
    data = {
        "title": title,
        "summary": summary,
        "plan": plan(keyframes, corrected),
        "loops": [_loop_row(loop, retracted.get(loop.id, "")) for loop in loops],
        "rejected": [
            _pair_row(tried.query, tried.match)
            | {"similarity": float(f"{tried.similarity:.3g}"), "reason": tried.reason}
            for tried in rejected
        ],
        "similarity": _similarity(log),
        **log.album.image_pairs(map_file, dict.fromkeys(pictured)),
    }
    path.write_text(_page(data), encoding="utf-8")


def _spread(items: list[Pair], most: int) -> list[Pair]:
    return [items[k] for k in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _pair_row(query: KeyframePose, match: KeyframePose) -> dict[str, Any]:
    return {"query": str(query.id), "match": str(match.id), "frames": [query.frame, match.frame]}


def _loop_row(loop: LoopConstraint, retracted: str) -> dict[str, Any]:
    return _pair_row(loop.query, loop.match) | {
        "kind": loop.kind.value,
        "inliers": int(loop.inliers),
        "score": round(float(loop.score), 2),
        "metres": round(distance(loop.T_match_query), 3) if loop.kind is Kind.METRIC else None,
        "degrees": round(np.degrees(angle(loop.T_match_query)), 1) if loop.kind is not Kind.PLACE else None,
        "retracted": retracted,
    }


def _similarity(log: SearchLog) -> dict[str, Any] | None:
    if not log.matrix.size:
        return None
    return {"image": heat_map(log.matrix), "rows": log.searches, "columns": log.stored, "top": float(log.matrix.max())}


def _page(data: Mapping[str, Any]) -> str:
    page, style, script = (
        Path(__file__).with_suffix(kind).read_text(encoding="utf-8") for kind in (".html", ".css", ".js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # So no text can end the script element.
    return Template(page).substitute(style=style, script=script, digest=digest, data=text)
