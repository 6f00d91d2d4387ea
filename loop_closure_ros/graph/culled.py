"""Where culled keyframes were. Each follows an anchor, which may be culled in its turn."""

import numpy as np

from loop_closure_ros.geometry.poses import IDENTITY, Pose
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.spools import Table


class CulledPoses:
    def __init__(self) -> None:
        self._table = Table(
            "(robot, session, number, anchor_robot, anchor_session, anchor_number, T_anchor_body,"
            " PRIMARY KEY (robot, session, number)) WITHOUT ROWID"
        )

    def add(self, keyframe: KeyframeId, anchor: KeyframeId, T_anchor_body: Pose) -> None:
        self._table.execute(
            "REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", *keyframe, *anchor, T_anchor_body.tobytes()
        )

    def resolve(self, keyframe: KeyframeId) -> tuple[KeyframeId, Pose]:
        """The last anchor in its chain, and `T_anchor_body`. The chain is shortened for the next time."""
        query = "SELECT * FROM rows WHERE robot = ? AND session = ? AND number = ?"
        chain = []
        anchor = keyframe
        while row := self._table.execute(query, *anchor).fetchone():
            chain.append((anchor, np.frombuffer(row[6]).reshape(4, 4)))
            anchor = KeyframeId(*row[3:6])
        T_anchor_body = IDENTITY
        for links, (culled, T_next_culled) in enumerate(reversed(chain)):
            T_anchor_body = T_anchor_body @ T_next_culled
            if links:
                self.add(culled, anchor, T_anchor_body)
        return anchor, T_anchor_body
