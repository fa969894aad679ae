import numpy as np
import pytest

import icl


def build_pool(*texts):
    return [icl.Example(text, "", text) for text in texts]


@pytest.mark.parametrize(
    ("texts", "query", "expected"),
    [
        (["电池不耐用", "屏幕碎了", "无法登录账号"], "我的屏幕坏了", 1),
        (["パスワードを忘れた", "荷物が届かない"], "荷物はどこ", 1),
        (["ลืมรหัสผ่าน", "พัสดุยังไม่มา"], "พัสดุอยู่ไหน", 1),
        (["किताब नहीं मिली", "कातिब बुलाओ"], "कातिब", 1),
        (["rain today", "snow today", "sun now", "sun later"], "sun", 2),
        (["tea", "late fee due", "late fee waived", "late fee paid"], "late fee", 1),
        (["new pin please", "where is my parcel"], "WHERE IS MY PARCEL?", 1),
    ],
)
def test_bm25_ranks_the_matching_example_first(texts, query, expected):
    assert icl.BM25(build_pool(*texts)).select([query], 1).tolist() == [[expected]]


def test_bm25_scores_equal_lucenes_formula():
    scores = icl.BM25(build_pool("a a b", "b")).scores("a")
    assert scores == pytest.approx([np.log(2) * 2 * 2.5 / (2 + 1.5 * (0.25 + 0.75 * 3 / 2)), 0])
