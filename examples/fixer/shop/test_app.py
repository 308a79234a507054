import unittest

from app import total


class Total(unittest.TestCase):
    def test_a_discount_is_a_percentage(self):
        self.assertEqual(total(1000, 25), 750)
